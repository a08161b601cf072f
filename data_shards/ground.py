"""Puts a picture's object on a ground of one flat colour, which is all that the model knows."""

import cv2
import numpy as np

from photo2strokes.data_shards.raster import Pixels

GROUND_TOLERANCE = 15  # of 255, in any channel
WHITE = np.full(3, 255.0)
PLAIN_SHARE, WHITE_SHARE = 0.75, 0.4  # of the border, which must follow one gradient, or else be white
GRAIN = 3  # of 255; a ground that varies less is left as it is
SHADOW_SIDE = 128  # pixels across the object and its shadow; the figures below hold at this size
SHADOW_SLOPE = 0.05  # the most that its light changes from pixel to pixel, as a share of the ground's
DARKEST_SHADOW, SHADOW_TINT = 0.4, 0.07
FAINTEST_SHADOW = 0.005
SOFT_SHARE = 0.3  # of a shadow's outline, which fades into the ground
CLUTTER_SIDE = 160


Grounded = tuple[Pixels, np.ndarray]
"""A picture, and the colour of its flat ground."""


def foreground(pixels: Pixels, colour: np.ndarray | None = None, tolerance: float = GROUND_TOLERANCE) -> Pixels:
    """255 where a pixel differs from the flat ground, whose colour is the border's unless it is given."""
    colour = ground_colour(pixels) if colour is None else colour
    return ~np.asarray(cv2.inRange(pixels, colour - tolerance, colour + tolerance), np.uint8)


def ground_colour(pixels: Pixels) -> np.ndarray:
    return np.asarray(np.median(_border(pixels), axis=0))


def on_flat_ground(pixels: Pixels) -> Grounded:
    """Evens out a plain or graded ground and takes soft shadows away. From clutter, it cuts the object out."""
    is_white = (_border(pixels).min(1) >= 255 - GRAIN).mean() >= WHITE_SHARE
    if is_white:
        return _without_shadow(pixels, WHITE), WHITE
    if evened := _evened(pixels):
        pixels, colour = evened
        return _without_grain(_without_shadow(pixels, colour), colour), colour
    return cut_out(pixels, _among_clutter(pixels))


def cut_out(pixels: Pixels, cover: Pixels) -> Grounded:
    """On white. `cover` is 255 on the object. One whose rim is white is dimmed, so that its outline shows."""
    inside = (cover >= 128).view(np.uint8)
    rim = pixels[inside > cv2.erode(inside, np.ones((3, 3), np.uint8))]
    if len(rim) and (rim.min(1) >= 255 - GROUND_TOLERANCE).mean() > 0.25:
        pixels = np.asarray(cv2.convertScaleAbs(pixels, alpha=0.85), np.uint8)
    return _blended(pixels, WHITE, cover), WHITE


def _border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _blended(pixels: Pixels, colour: np.ndarray, cover: Pixels) -> Pixels:
    share = cover.astype(np.float32) / 255
    return np.asarray(cv2.blendLinear(pixels, np.full_like(pixels, colour), share, 1 - share), np.uint8)


def _evened(pixels: Pixels) -> Grounded | None:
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
    if (miss[is_border] <= GROUND_TOLERANCE / 2).mean() < PLAIN_SHARE:
        return None
    colour = np.median(field[used], axis=0).round()
    if abs(field - colour).max() >= GRAIN:
        unevenness = cv2.resize((field - colour).reshape(side, side, 3).astype(np.float32), pixels.shape[1::-1])
        pixels = np.asarray(cv2.subtract(pixels, unevenness, dtype=cv2.CV_8U), np.uint8)
    return pixels, colour


def _without_grain(pixels: Pixels, colour: np.ndarray) -> Pixels:
    grain = np.quantile(abs(_border(pixels) - colour).max(1), PLAIN_SHARE)
    if grain < GRAIN:
        return pixels
    width = 2 * max(1, max(pixels.shape) // 256) + 1
    apart = foreground(np.asarray(cv2.blur(pixels, (width, width)), np.uint8), colour, max(GROUND_TOLERANCE, grain))
    return _blended(pixels, colour, _without_specks(apart) * np.uint8(255))


def object_box(pixels: Pixels, colour: np.ndarray) -> tuple[int, int, int, int]:
    """Left, top, width and height, on a flat ground."""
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


def _without_shadow(pixels: Pixels, colour: np.ndarray) -> Pixels:
    """A shadow is the ground's own colour, darker, and fades into it. A grey object ends at an edge."""
    left, top, width, height = cv2.boundingRect(foreground(pixels, colour))
    margin = max(width, height) // 8
    place = np.s_[max(0, top - margin) : top + height + margin, max(0, left - margin) : left + width + margin]
    if min(width, height) < 8 or colour.max() < 4 * GROUND_TOLERANCE:
        return pixels
    scale = SHADOW_SIDE / max(pixels[place].shape)
    small = cv2.resize(pixels[place], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA).astype(np.float32)
    light = cv2.transform(small, (colour / (colour @ colour))[None])
    tint = cv2.transform(abs(small - cv2.merge([light * float(c) for c in colour])), np.ones((1, 3)) / colour.sum())
    near = np.ones((3, 3), np.uint8)
    is_smooth = cv2.morphologyEx(light, cv2.MORPH_GRADIENT, near) < 2 * SHADOW_SLOPE
    may_be = is_smooth & (tint < SHADOW_TINT / 2) & (light > DARKEST_SHADOW)
    is_shaded = light < 1 - GROUND_TOLERANCE / 2 / colour.max()
    count, labels = cv2.connectedComponents((may_be & is_shaded).view(np.uint8), connectivity=4)
    # Two pixels beyond its outline a shadow still dims the ground. A white object does not.
    ring, beyond = (cv2.dilate(labels.astype(np.uint16), near, iterations=reach) for reach in (1, 2))
    outline = np.where(ring, 0, beyond)
    fades = may_be & ~cv2.dilate(is_shaded.view(np.uint8), near).view(bool) & (light < 1 - FAINTEST_SHADOW)
    soft, whole = (np.bincount(part, minlength=count) for part in (outline[fades], outline.ravel()))
    is_dark = np.bincount(labels[light < 1 - GROUND_TOLERANCE / colour.max()], minlength=count) > SHADOW_SIDE / 4
    is_shadow = (soft >= SOFT_SHARE * whole) & is_dark & (np.arange(count) > 0)
    if not is_shadow.any():
        return pixels
    shadow = is_shadow[labels].view(np.uint8)
    # The shadow goes on under the object's edge, and is divided out there too.
    weight = cv2.blur(shadow.astype(np.float32), (7, 7))
    shade = np.where(weight > 0.01, cv2.blur(light * shadow, (7, 7)) / np.maximum(weight, 0.01), 1)
    shade = np.where(may_be, np.where(shadow | (weight > 0.01), light, 1), shade)
    gain = cv2.resize(1 / shade.clip(DARKEST_SHADOW, 1), pixels[place].shape[1::-1])
    pixels = pixels.copy()
    lit = cv2.multiply(pixels[place], cv2.merge([gain] * 3), dtype=cv2.CV_8U)
    is_ground = cv2.inRange(lit, colour - 2 * GROUND_TOLERANCE, colour + 2 * GROUND_TOLERANCE) > 0
    pixels[place][is_ground & (gain > 1.01)] = colour
    return pixels


def _among_clutter(pixels: Pixels) -> Pixels:
    """GrabCut, begun from the guess that the object is near the middle and coloured unlike the border."""
    scale = CLUTTER_SIDE / max(pixels.shape)
    size = [max(16, round(scale * side)) for side in pixels.shape[1::-1]]
    lab = cv2.cvtColor(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2LAB)
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in size[::-1]), indexing="ij")
    reach = np.maximum(abs(x), abs(y))
    bins = (lab // (24, 8, 8)) @ (32 * 32, 32, 1)
    inner, outer = (
        np.bincount(bins.ravel(), weights.ravel(), 2**14) / weights.sum()
        for weights in (np.exp(-3 * (x**2 + y**2)), (reach > 0.85).astype(float))
    )
    likely = cv2.GaussianBlur((inner / (inner + outer + 1e-9))[bins], (0, 0), 3) * np.exp(-0.4 * (x**2 + y**2))
    guess = (likely > 0.7 * likely.mean() + 0.3 * np.quantile(likely, 0.99)) | (x**2 + y**2 < 0.15)
    labels = np.where(guess, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    labels[reach == 1] = cv2.GC_BGD
    if not (labels == cv2.GC_PR_FGD).any():
        raise ValueError("no object was found in it")
    cv2.setRNGSeed(0)
    cv2.grabCut(lab, labels, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 3, cv2.GC_INIT_WITH_MASK)
    found = labels == cv2.GC_PR_FGD
    outlines, _ = cv2.findContours(
        (found if found.any() else guess).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    largest = cv2.fillPoly(np.zeros(labels.shape, np.float32), [max(outlines, key=cv2.contourArea)], 1)
    smooth = cv2.resize(cv2.GaussianBlur(largest, (0, 0), 1.2), pixels.shape[1::-1])
    return np.asarray((255 * (4 * smooth - 1.5).clip(0, 1)).astype(np.uint8))
