"""Removes soft shadows from a flat background. A shadow has the background's colour, darker, and fades into it."""

import cv2
import numpy as np

from photo2strokes.data_shards.photos.background import BACKGROUND_TOLERANCE, foreground
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Floats

SIDE = 128  # pixels across the object and its shadow; the constants below hold at this size
# As fractions of the background's brightness: a shadow's max change over three pixels, and its max colour deviation.
MAX_GRADIENT, MAX_TINT = 0.1, 0.035
DARKEST, FAINTEST = 0.4, 0.995
SOFT_FRACTION = 0.3  # the fraction of a shadow's outline that must fade softly
_KERNEL = np.ones((3, 3), np.uint8)


def without_shadows(pixels: Pixels, colour: np.ndarray) -> Pixels:
    left, top, width, height = cv2.boundingRect(foreground(pixels, colour))
    if min(width, height) < 8 or colour.max() < 4 * BACKGROUND_TOLERANCE:
        return pixels
    margin = max(width, height) // 8
    crop = np.s_[max(0, top - margin) : top + height + margin, max(0, left - margin) : left + width + margin]
    scale = SIDE / max(pixels[crop].shape)
    small = cv2.resize(pixels[crop], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA).astype(np.float32)
    light = np.asarray(cv2.transform(small, (colour / (colour @ colour))[None]), np.float32)
    tint = cv2.transform(abs(small - cv2.merge([light * float(c) for c in colour])), np.ones((1, 3)) / colour.sum())
    candidate = (
        (cv2.morphologyEx(light, cv2.MORPH_GRADIENT, _KERNEL) < MAX_GRADIENT) & (tint < MAX_TINT) & (light > DARKEST)
    )
    if not (shadow := _fading(light, candidate, BACKGROUND_TOLERANCE / colour.max())).any():
        return pixels
    gain = cv2.resize(1 / _shade(light, candidate, shadow), pixels[crop].shape[1::-1])
    lit = np.asarray(cv2.multiply(pixels[crop], cv2.merge([gain] * 3), dtype=cv2.CV_8U), np.uint8)
    pixels = pixels.copy()
    pixels[crop][(gain > 1.01) & (foreground(lit, colour, 2 * BACKGROUND_TOLERANCE) == 0)] = colour
    return pixels


def _fading(light: Floats, candidate: np.ndarray, visible: float) -> Pixels:
    """Returns the mask of shaded regions that still dim the background two pixels out, unlike a white object."""
    is_shaded = light < 1 - visible / 2
    count, labels = cv2.connectedComponents((candidate & is_shaded).view(np.uint8), connectivity=4)
    ring, beyond = (cv2.dilate(labels.astype(np.uint16), _KERNEL, iterations=reach) for reach in (1, 2))
    outline = np.where(ring, 0, beyond)
    fades = candidate & ~cv2.dilate(is_shaded.view(np.uint8), _KERNEL).view(bool) & (light < FAINTEST)
    soft, whole, dark = (
        np.bincount(part, minlength=count) for part in (outline[fades], outline.ravel(), labels[light < 1 - visible])
    )
    is_shadow = (soft >= SOFT_FRACTION * whole) & (dark > SIDE / 4) & (np.arange(count) > 0)
    return np.asarray(is_shadow[labels], np.uint8)


def _shade(light: Floats, candidate: np.ndarray, shadow: Pixels) -> Floats:
    """Returns the relative brightness in the shadow, extended to the object's edge, and 1 elsewhere."""
    weight = cv2.blur(shadow.astype(np.float32), (7, 7))
    nearby = cv2.blur(light * shadow, (7, 7)) / np.maximum(weight, 0.01)
    return np.asarray(np.where(weight > 0.01, np.where(candidate, light, nearby), 1).clip(DARKEST, 1), np.float32)
