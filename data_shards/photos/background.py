"""The background behind a picture's object. The model knows only those of one flat colour."""

import cv2
import numpy as np

from photo2strokes.data_shards.raster import Pixels

BACKGROUND_TOLERANCE = 15  # of 255, in any channel
WHITE = np.full(3, 255.0)
PLAIN_SHARE, WHITE_SHARE = 0.75, 0.4  # of the border, which must follow one gradient, or else be white
GRAIN = 3  # of 255; a background that varies less is left as it is

WithBackground = tuple[Pixels, np.ndarray]
"""A picture, and the colour of its flat background."""


def foreground(pixels: Pixels, colour: np.ndarray | None = None, tolerance: float = BACKGROUND_TOLERANCE) -> Pixels:
    """255 where a pixel differs from the flat background, whose colour is the border's unless it is given."""
    colour = background_colour(pixels) if colour is None else colour
    return ~np.asarray(cv2.inRange(pixels, colour - tolerance, colour + tolerance), np.uint8)


def background_colour(pixels: Pixels) -> np.ndarray:
    return np.asarray(np.median(border(pixels), axis=0))


def is_white(pixels: Pixels, share: float = WHITE_SHARE) -> bool:
    return bool((border(pixels).min(1) >= 255 - GRAIN).mean() >= share)


def cut_out(pixels: Pixels, mask: Pixels) -> WithBackground:
    """On white. `mask` is 255 on the object. One whose rim is white is dimmed, so that its outline shows."""
    inside = (mask >= 128).view(np.uint8)
    rim = pixels[inside > cv2.erode(inside, np.ones((3, 3), np.uint8))]
    if len(rim) and (rim.min(1) >= 255 - BACKGROUND_TOLERANCE).mean() > 0.25:
        pixels = np.asarray(cv2.convertScaleAbs(pixels, alpha=0.85), np.uint8)
    return _blended(pixels, WHITE, mask), WHITE


def border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _blended(pixels: Pixels, colour: np.ndarray, mask: Pixels) -> Pixels:
    share = mask.astype(np.float32) / 255
    return np.asarray(cv2.blendLinear(pixels, np.full_like(pixels, colour), share, 1 - share), np.uint8)


def evened(pixels: Pixels) -> WithBackground | None:
    """None if no smooth field of light explains the border."""
    side = 48
    small = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA).reshape(-1, 3).astype(float)
    y, x = np.meshgrid(*[np.linspace(-1, 1, side)] * 2, indexing="ij")
    terms = np.stack([x**i * y**j for i in range(5) for j in range(5 - i)], -1).reshape(side**2, -1)
    degree = np.array([i + j for i in range(5) for j in range(5 - i)])
    reach = np.maximum(abs(x), abs(y)).ravel()
    is_border = used = reach == 1
    # The field is fitted to the border, and grows inwards over the pixels that agree with it.
    for nearest, highest, tolerance in [
        (1, 1, 40),
        (1, 2, 20),
        (1, 2, 10),
        *((r, 4, 5) for r in np.linspace(0.9, 0, 8)),
    ]:
        stiffness = np.diag(np.where(degree > highest, 1e6, 0.02 * (degree > 0)))
        field = terms @ np.linalg.solve(terms[used].T @ terms[used] + stiffness, terms[used].T @ small[used])
        miss = abs(small - field).max(1)
        used = (reach >= nearest) & (miss <= max(tolerance, np.median(miss[is_border])))
    if (miss[is_border] <= BACKGROUND_TOLERANCE / 2).mean() < PLAIN_SHARE:
        return None
    colour = np.median(field[used], axis=0).round()
    if abs(field - colour).max() >= GRAIN:
        unevenness = cv2.resize((field - colour).reshape(side, side, 3).astype(np.float32), pixels.shape[1::-1])
        pixels = np.asarray(cv2.subtract(pixels, unevenness, dtype=cv2.CV_8U), np.uint8)
    return pixels, colour


def without_grain(pixels: Pixels, colour: np.ndarray) -> Pixels:
    grain = np.quantile(abs(border(pixels) - colour).max(1), PLAIN_SHARE)
    if grain < GRAIN:
        return pixels
    width = 2 * max(1, max(pixels.shape) // 256) + 1
    apart = foreground(np.asarray(cv2.blur(pixels, (width, width)), np.uint8), colour, max(BACKGROUND_TOLERANCE, grain))
    return _blended(pixels, colour, _without_specks(apart) * np.uint8(255))


def object_box(pixels: Pixels, colour: np.ndarray) -> tuple[int, int, int, int]:
    """Left, top, width and height, on a flat background."""
    x, y, width, height = cv2.boundingRect(apart := foreground(pixels, colour))
    if not width:
        raise ValueError("no object was found in it")
    _, _, statistics, _ = cv2.connectedComponentsWithStats(apart[y : y + height, x : x + width])
    boxes = statistics[_are_no_specks(statistics)]
    (left, top), (right, bottom) = boxes[:, :2].min(0), (boxes[:, :2] + boxes[:, 2:4]).max(0)
    return int(x + left), int(y + top), int(right - left), int(bottom - top)


def _without_specks(mask: Pixels) -> Pixels:
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
    return np.asarray(_are_no_specks(statistics)[np.asarray(labels, np.int32)], np.uint8)


def _are_no_specks(statistics: np.ndarray) -> np.ndarray:
    """Dust and compression noise would stretch the object's box."""
    areas = np.concatenate([[0], statistics[1:, cv2.CC_STAT_AREA]])
    return np.asarray(areas > min(0.002 * areas.sum(), areas.max() / 2))
