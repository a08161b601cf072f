"""Splits a page that holds several drawings."""

import cv2
import numpy as np

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch

SIDE = 512
MIN_GAP = 0.035  # of the page's longer side; nearer strokes are one drawing
MIN_SIZE = 0.2  # of the largest drawing; a smaller mark belongs to the drawing that is nearest
MIN_BORDER = 0.8  # of the page's width and height


def drawings_on(page: Sketch) -> list[Sketch]:
    """Returns each drawing on a page of its own, in the order of their first strokes."""
    kept = Sketch(tuple(stroke for stroke in page.strokes if not _is_border(stroke, page.size)) or page.strokes)
    points = np.concatenate(kept.strokes)
    scale = 1 / max(*page.size, *np.ptp(points, axis=0))
    strokes = kept.transformed(scale, -scale * points.min(0), (1, 1)).strokes
    ink = raster.ink(strokes, SIDE, MIN_GAP) > 127
    outlines = cv2.findContours(ink.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    sizes = np.array([np.ptp(outline, axis=0).max() - MIN_GAP * SIDE for outline in outlines])
    large = [
        outline
        for outline, size in zip(outlines, sizes, strict=True)
        if size >= min(MIN_SIZE * sizes.max(), sizes.max())
    ]
    by_drawing: dict[int, list[np.ndarray]] = {}
    for fitted, stroke in zip(strokes, kept.strokes, strict=True):
        depths = [cv2.pointPolygonTest(outline, (SIDE * fitted[0]).tolist(), True) for outline in large]
        by_drawing.setdefault(int(np.argmax(depths)), []).append(stroke)
    corners = (np.concatenate(own).min(0) for own in by_drawing.values())
    return [
        Sketch.from_strokes([s - corner for s in own]) for own, corner in zip(by_drawing.values(), corners, strict=True)
    ]


def _is_border(stroke: Floats, size: tuple[float, float]) -> bool:
    """Returns whether a stroke is a rectangle around most of the page."""
    extent = np.ptp(stroke, axis=0)
    return bool((extent > MIN_BORDER * np.array(size)).all() and cv2.contourArea(stroke) > 0.9 * extent.prod())
