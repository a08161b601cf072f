"""Turns people's pictures and a model's strokes into pictures that differ in nothing but their lines."""

import cv2
import numpy as np

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.photos.images import opened
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Sketch

SIDE, MARGIN, PEN_WIDTH = 448, 0.06, 5  # of a redrawn picture, in pixels but for the margin
_READ_SIDE = 1024


def read_image(url: str) -> Pixels:
    with opened(url, _READ_SIDE) as picture:
        return np.asarray(picture.on_white())


def read_ink(url: str) -> Pixels:
    """Returns a picture of a sketch, with ink as 255."""
    return ~np.asarray(cv2.cvtColor(read_image(url), cv2.COLOR_RGB2GRAY), np.uint8)


def ink_of(sketch: Sketch, shape: tuple[int, ...]) -> Pixels:
    """Renders a sketch's page at `shape`, as `read_ink` would return it."""
    scale, side = 1 / max(sketch.size), max(shape)
    return raster.ink([scale * stroke for stroke in sketch.strokes], side, 1.5 / side)[: shape[0], : shape[1]]


def centre_lines(ink: Pixels) -> np.ndarray:
    from skimage.morphology import skeletonize

    return np.asarray(skeletonize(ink > 0.35 * ink.max()))


def redrawn(ink: Pixels) -> Pixels:
    """Returns the lines fitted to a square and drawn with one pen, in RGB. Size and pen width would give rows away."""
    x, y, width, height = cv2.boundingRect(centre_lines(ink).view(np.uint8))
    scale = (1 - 2 * MARGIN) * SIDE / max(width, height, 1)
    matrix = np.column_stack([scale * np.eye(2), SIDE / 2 - scale * np.array([x + width / 2, y + height / 2])])
    lines = centre_lines(np.asarray(cv2.warpAffine(ink, matrix, (SIDE, SIDE)), np.uint8)) * np.uint8(255)
    drawn = cv2.dilate(lines, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (PEN_WIDTH, PEN_WIDTH)))
    return np.asarray(cv2.cvtColor(255 - drawn, cv2.COLOR_GRAY2RGB), np.uint8)


def contour_f(ink: Pixels, references: list[Pixels], tolerance: float = 0.01) -> float:
    """Returns the F-measure against each reference, averaged. Ink matches within `tolerance` of the diagonal."""
    ours, reach, scores = centre_lines(ink), tolerance * np.hypot(*ink.shape), []
    for theirs in map(centre_lines, references):
        precision, recall = (
            (raster.distance_to(other)[one] <= reach).sum() / max(one.sum(), 1)
            for one, other in ((ours, theirs), (theirs, ours))
        )
        scores.append(2 * precision * recall / (precision + recall) if precision + recall else 0.0)
    return float(np.mean(scores))
