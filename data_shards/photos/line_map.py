"""Line maps: images that say, from 0 to 1, how much a line at each pixel is worth drawing.

`edge_map` makes one of a photo with no learnt network, as the edges of Eq. 5. Sizes are in pixels at SIDE.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.photos.background import foreground
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Floats

SIDE = 512
EDGE_SCALE, TEXTURE_SCALE = 2.5, 14.0
INNER_WORTH = 0.7  # of the strongest edge inside an object, whose outline is worth 1
CLEARANCE = 11  # a weaker line within half of this from another is the same line
MIN_OUTLINE = 40


def edge_map(photo: Pixels) -> Floats:
    """Returns the line map of a preprocessed photo: its outline, and its colour edges and creases."""
    pixels = raster.resize(photo, SIDE)
    return merged(outline_map(foreground(pixels)), INNER_WORTH * crest_map(edge_strength(pixels)))


def edge_strength(pixels: Pixels) -> Floats:
    """Returns 0 to 1. It peaks once on a thin dark line, not on each side, and is low among texture."""
    lab = _blurred(np.asarray(cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2LAB)), EDGE_SCALE)
    dx, dy = (cv2.Sobel(lab, cv2.CV_32F, 1 - n, n, scale=EDGE_SCALE / 8) for n in range(2))
    xx, xy, yy = _hessian(lightness := lab[..., 0])
    crease = 1.5 * EDGE_SCALE**2 * np.maximum((xx + yy) / 2 + np.sqrt((xx - yy) ** 2 / 4 + xy**2), 0)
    energy = np.sqrt((dx**2 + dy**2).sum(-1) + crease**2)
    energy *= (60 / (_blurred(lightness, 8) + 20)) ** 0.4  # the eye sees more in dark areas
    return np.asarray(np.tanh(0.8 * energy / (2 + 1.2 * _blurred(energy, TEXTURE_SCALE))) ** 2, np.float32)


def crest_map(strength: Floats) -> Floats:
    """Returns a map with only the crests of `strength`, as lines of the usual width."""
    smooth = _blurred(strength, 1)
    xx, xy, yy = _hessian(smooth)
    across, (y, x) = 0.5 * np.arctan2(-2 * xy, yy - xx), np.indices(smooth.shape, np.float32)
    dx, dy = np.cos(across), np.sin(across)
    sides = [cv2.remap(smooth, x + step * dx, y + step * dy, cv2.INTER_LINEAR) for step in (-1, 1)]
    return widened(smooth * ((smooth >= np.maximum(*sides)) & (xx + yy < 0)))


def outline_map(mask: Pixels) -> Floats:
    """Returns a mask's outline. A part too thin to have two sides, such as a mast, becomes one line."""
    from skimage.morphology import skeletonize

    inside = (_blurred(mask.astype(np.float32), 1) > 0.5 * mask.max()).view(np.uint8)
    thick = cv2.morphologyEx(inside, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
    contours = cv2.findContours(thick, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    lines = (skeletonize(inside) & ~thick.view(bool)).astype(np.float32)
    cv2.polylines(lines, [contour for contour in contours if len(contour) >= MIN_OUTLINE], True, 1)
    return widened(lines)


def stroke_map(strokes: Iterable[Floats], worths: Iterable[float], shape: tuple[int, int]) -> Floats:
    """Returns the line map of strokes that are given in pixels."""
    lines = np.zeros(shape, np.uint8)
    for worth, stroke in sorted(zip(worths, strokes, strict=True), key=lambda pair: pair[0]):
        points = np.round(16 * np.concatenate([stroke, stroke[-1:]]) - 8).astype(np.int32)
        cv2.polylines(lines, [points], False, round(255 * worth), 2, cv2.LINE_AA, 4)
    return _blurred(lines.astype(np.float32) / 255, 0.6)


def merged(main: Floats, other: Floats) -> Floats:
    """Returns both maps' lines, without those of `other` that run beside a stronger one of `main`."""
    nearby = cv2.dilate(main, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (CLEARANCE, CLEARANCE)))
    return np.asarray(np.maximum(main, other * (other > nearby)), np.float32)


def widened(thin: Floats) -> Floats:
    return _blurred(np.asarray(cv2.dilate(thin, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))), 0.6)


def as_pixels(line_map: Floats) -> Pixels:
    return np.asarray(cv2.convertScaleAbs(line_map, alpha=255), np.uint8)


def _hessian(image: Floats) -> list[np.ndarray]:
    return [cv2.Sobel(image, cv2.CV_32F, 2 - n, n, scale=0.25) for n in range(3)]


def _blurred(image: np.ndarray, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32)
