"""Measures of a drawing that need no network."""

import cv2
import numpy as np

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.photos.background import foreground
from photo2strokes.data_shards.raster import Pixels, stroke_length
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.data_shards.sketches.tracing import followed

TRACE_SIDE, TRACE_BLUR, TRACE_THRESHOLDS, TRACE_MIN_LENGTH = 128, 1.0, (60, 140), 12

PEN_WIDTH = 0.012  # as a fraction of the page
FAR, MAX_MISSED = 0.1, 0.2  # fractions of the page and of the outline


def edge_map(photo: Pixels) -> np.ndarray:
    blurred = cv2.GaussianBlur(raster.resize(photo, TRACE_SIDE), (0, 0), TRACE_BLUR)
    return np.asarray(cv2.Canny(blurred, *TRACE_THRESHOLDS)) > 0


def edge_trace(photo: Pixels) -> Sketch:
    """Returns the baseline that learns nothing: Canny edges, followed from pixel to pixel."""
    lines = tuple(line for line in followed(edge_map(photo)) if len(line) >= TRACE_MIN_LENGTH)
    return Sketch(lines).transformed(1 / TRACE_SIDE, 0, (1.0, 1.0))


def edge_distance(sketch: Sketch, photo: Pixels) -> float:
    """Returns the chamfer distance between the ink and the photo's edges, as a fraction of the page. At most 1."""
    ink, edges = raster.ink(sketch.strokes, TRACE_SIDE, 0.004) > 50, edge_map(photo)
    if not (ink.any() and edges.any()):
        return 1.0
    return float(raster.distance_to(edges)[ink].mean() + raster.distance_to(ink)[edges].mean()) / (2 * TRACE_SIDE)


def is_abandoned(sketch: Sketch, photo: Pixels) -> bool:
    """Returns whether the sketch is blank, or leaves much of the object's outline far from any ink."""
    ink, shape = raster.ink(sketch.strokes, TRACE_SIDE) > 50, foreground(raster.resize(photo, TRACE_SIDE))
    outline = cv2.morphologyEx(shape, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    return not ink.any() or (raster.distance_to(ink)[outline] > FAR * TRACE_SIDE).sum() > MAX_MISSED * outline.sum()


def retraced_share(sketch: Sketch) -> float:
    """Returns the fraction of the ink that is laid within a pen's width of earlier ink."""
    if not sketch.strokes:
        return 0.0
    spacing = max(PEN_WIDTH / 2, sketch.ink_length / 2000)
    points = np.concatenate([_evenly_spaced(stroke, spacing) for stroke in sketch.strokes])
    near = np.hypot(*(points[:, None] - points).T) < PEN_WIDTH
    return float(np.tril(near, -6).any(1).mean())  # the last few points are the line now being drawn


def _evenly_spaced(stroke: np.ndarray, spacing: float) -> np.ndarray:
    along = np.concatenate([[0], np.hypot(*np.diff(stroke, axis=0).T).cumsum()])
    places = np.arange(0, stroke_length(stroke) + spacing / 2, spacing)
    return np.column_stack([np.interp(places, along, axis) for axis in stroke.T])
