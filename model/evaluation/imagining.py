"""Measures how well an imagined photo's silhouette follows its sketch."""

from collections.abc import Sequence

import cv2
import numpy as np

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.photos.background import foreground
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Sketch

SIDE = 128
GAP = 7  # pixels; an outline counts as closed across a gap this wide


def silhouette_overlaps(sketches: Sequence[Sketch], photos: Sequence[Pixels]) -> np.ndarray:
    """Returns a matrix whose [i, j] is the IoU of what sketch i encloses and the object in photo j."""
    drawn = np.stack([_enclosed(sketch).ravel() for sketch in sketches]).astype(np.float32)
    shown = np.stack([foreground(raster.resize(photo, SIDE)).ravel() > 0 for photo in photos]).astype(np.float32)
    both = drawn @ shown.T
    return np.asarray(both / np.maximum(drawn.sum(1)[:, None] + shown.sum(1) - both, 1))


def _enclosed(sketch: Sketch) -> np.ndarray:
    ink, pen = (raster.ink(sketch.strokes, SIDE) > 50).astype(np.uint8), np.ones((GAP, GAP), np.uint8)
    _, regions = cv2.connectedComponents(1 - cv2.dilate(ink, pen), connectivity=4)
    return np.asarray(np.maximum(cv2.erode((regions != regions[0, 0]).astype(np.uint8), pen), ink))
