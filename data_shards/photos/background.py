"""Estimates and flattens a photo's background. The model is trained only on backgrounds of one flat colour."""

import cv2
import numpy as np

from photo2strokes.data_shards.raster import Pixels

BACKGROUND_TOLERANCE = 15  # of 255, in any channel
WHITE = np.full(3, 255.0)
PLAIN_SHARE, WHITE_SHARE = 0.75, 0.4  # fractions of the border that must fit one gradient, or else be white
WHITE_BOTTOM = 0.05  # likewise, of the bottom row
MAX_PIECES, SPECK_AREA = 15, 5e-5  # of a foreground on a plain background; smaller pieces do not count
GRAIN = 3  # noise level, of 255; a background that varies less is left as it is

WithBackground = tuple[Pixels, np.ndarray]
"""A picture, and the colour of its flat background."""


def foreground(pixels: Pixels, colour: np.ndarray | None = None, tolerance: float = BACKGROUND_TOLERANCE) -> Pixels:
    """Returns a mask that is 255 where a pixel differs from the background `colour`, by default the border's."""
    colour = background_colour(pixels) if colour is None else colour
    return ~np.asarray(cv2.inRange(pixels, colour - tolerance, colour + tolerance), np.uint8)


def silhouette(pixels: Pixels, colour: np.ndarray | None = None) -> Pixels:
    """Returns a soft mask of how far each pixel differs from the background `colour`, by default the border's."""
    colour = background_colour(pixels) if colour is None else colour
    red, green, blue = cv2.split(cv2.absdiff(pixels, (*colour.tolist(), 0)))  # type: ignore[call-overload]
    difference = cv2.max(cv2.max(red, green), blue)
    return np.asarray(cv2.convertScaleAbs(difference, alpha=255 / (1.5 * BACKGROUND_TOLERANCE)), np.uint8)


def background_colour(pixels: Pixels) -> np.ndarray:
    return np.asarray(np.median(border(pixels), axis=0))


def is_white(pixels: Pixels) -> bool:
    """Returns whether the background is white. Objects may touch the border, but only ground fills the bottom."""
    share, bottom = ((part.min(1) >= 255 - GRAIN).mean() for part in (border(pixels), pixels[-1]))
    return bool(share >= PLAIN_SHARE or (share >= WHITE_SHARE and bottom > WHITE_BOTTOM))


def edge_coverage(mask: Pixels) -> np.ndarray:
    """Returns the fraction of the left, top, right and bottom edge that a mask covers."""
    return np.array([(edge > 127).mean() for edge in (mask[:, 0], mask[0], mask[:, -1], mask[-1])])


def is_scenery(mask: Pixels) -> bool:
    """Returns whether a foreground holds more than objects: a horizon that reaches two sides, or a texture's specks."""
    sides = (edge_coverage(mask) > 0.01).sum()
    areas = cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_AREA]
    return bool(sides >= 2 or (areas > SPECK_AREA * mask.size).sum() > MAX_PIECES)


def is_blank(pixels: Pixels) -> bool:
    return bool(np.ptp(pixels.reshape(-1, 3), axis=0).max() <= BACKGROUND_TOLERANCE)


def cut_out(pixels: Pixels, mask: Pixels) -> WithBackground:
    """Puts the object (255 in `mask`) on white. An object with a white rim is dimmed, so that its outline shows."""
    inside = (mask >= 128).view(np.uint8)
    rim = pixels[inside > cv2.erode(inside, np.ones((3, 3), np.uint8))]
    if len(rim) and (rim.min(1) >= 255 - BACKGROUND_TOLERANCE).mean() > 0.25:
        pixels = np.asarray(cv2.convertScaleAbs(pixels, alpha=0.85), np.uint8)
    return _blended(pixels, WHITE, mask), WHITE


def border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _blended(pixels: Pixels, colour: np.ndarray, mask: Pixels) -> Pixels:
    alpha = mask.astype(np.float32) / 255
    return np.asarray(cv2.blendLinear(pixels, np.full_like(pixels, colour), alpha, 1 - alpha), np.uint8)


def evened(pixels: Pixels) -> WithBackground | None:
    """Removes uneven lighting by fitting a polynomial to the background. Returns None if none fits the border."""
    side = 48
    small = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA).reshape(-1, 3).astype(float)
    y, x = np.meshgrid(*[np.linspace(-1, 1, side)] * 2, indexing="ij")
    terms = np.stack([x**i * y**j for i in range(5) for j in range(5 - i)], -1).reshape(side**2, -1)
    degree = np.array([i + j for i in range(5) for j in range(5 - i)])
    radius = np.maximum(abs(x), abs(y)).ravel()
    is_border = used = radius == 1
    # The field is fitted to the border, and grows inwards over the pixels that agree with it.
    for min_radius, max_degree, tolerance in [
        (1, 1, 40),
        (1, 2, 20),
        (1, 2, 10),
        *((r, 4, 5) for r in np.linspace(0.9, 0, 8)),
    ]:
        ridge = np.diag(np.where(degree > max_degree, 1e6, 0.02 * (degree > 0)))
        field = terms @ np.linalg.solve(terms[used].T @ terms[used] + ridge, terms[used].T @ small[used])
        residual = abs(small - field).max(1)
        used = (radius >= min_radius) & (residual <= max(tolerance, np.median(residual[is_border])))
    if (residual[is_border] <= BACKGROUND_TOLERANCE / 2).mean() < PLAIN_SHARE:
        return None
    colour = np.median(field[used], axis=0).round()
    if abs(field - colour).max() >= GRAIN:
        unevenness = cv2.resize((field - colour).reshape(side, side, 3).astype(np.float32), pixels.shape[1::-1])
        pixels = np.asarray(cv2.subtract(pixels, unevenness, dtype=cv2.CV_8U), np.uint8)
    return pixels, colour


def without_grain(pixels: Pixels, colour: np.ndarray) -> Pixels:
    """Replaces a noisy background with its flat colour."""
    grain = np.quantile(abs(border(pixels) - colour).max(1), PLAIN_SHARE)
    if grain < GRAIN:
        return pixels
    width = 2 * max(1, max(pixels.shape) // 256) + 1
    mask = foreground(np.asarray(cv2.blur(pixels, (width, width)), np.uint8), colour, max(BACKGROUND_TOLERANCE, grain))
    return _blended(pixels, colour, _without_specks(mask) * np.uint8(255))


def object_box(pixels: Pixels, colour: np.ndarray) -> tuple[int, int, int, int]:
    """Returns the left, top, width and height of the object on a flat background, ignoring specks."""
    x, y, width, height = cv2.boundingRect(mask := foreground(pixels, colour))
    if not width:
        raise ValueError("no object was found in it")
    _, _, statistics, _ = cv2.connectedComponentsWithStats(mask[y : y + height, x : x + width])
    boxes = statistics[_large_components(statistics)]
    (left, top), (right, bottom) = boxes[:, :2].min(0), (boxes[:, :2] + boxes[:, 2:4]).max(0)
    return int(x + left), int(y + top), int(right - left), int(bottom - top)


def _without_specks(mask: Pixels) -> Pixels:
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
    return np.asarray(_large_components(statistics)[np.asarray(labels, np.int32)], np.uint8)


def _large_components(statistics: np.ndarray) -> np.ndarray:
    """Returns which connected components are large enough to keep. Dust and noise would stretch the object's box."""
    areas = np.concatenate([[0], statistics[1:, cv2.CC_STAT_AREA]])
    return np.asarray(areas > min(0.002 * areas.sum(), areas.max() / 2))
