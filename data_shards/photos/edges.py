"""Vectorises a photo's edges into ordered strokes, with the scale and point budget of a sketch (for Eq. 5)."""

import cv2
import numpy as np

from photo2strokes.data_shards.photos.background import foreground
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.raster import Pixels, resize, stroke_length
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch
from photo2strokes.data_shards.sketches.tracing import StrokePool, in_drawing_order

SIDE = 128  # edges are found at one size, so that the constants below hold for any photo
CANNY_THRESHOLDS = (40, 100)
LINE_SPACING = 2  # pixels; a line this close beside another is the same line to a person
JOIN_GAP = 3.0
FIRST_PEN = np.array([SIDE / 4, 0], np.float32)  # people mostly begin at the top left
MIN_PIECE, MIN_STROKE = 4, 12

# Nine in ten of ChairV2's sketches stay within these; ink is measured in sides of the square.
MAX_STROKES, MAX_INK = 15, 8.0


def vectorise_edges(pixels: Pixels, preprocessing: Preprocessing) -> Sketch:
    small = resize(pixels, SIDE)
    details = np.asarray(cv2.Canny(cv2.GaussianBlur(small, (0, 0), 1.0), *CANNY_THRESHOLDS), np.uint8)
    covered = np.zeros((SIDE, SIDE), np.uint8)
    # The outline comes first, so that texture cannot use up the budget.
    strokes = _within_budget([s for mask in (foreground(small), details) for s in _joined(_trace(mask, covered))])
    sketch = Sketch(tuple(_smoothed(stroke) for stroke in in_drawing_order(strokes, FIRST_PEN)))
    in_unit_square = sketch.transformed(1 / SIDE, 0.5 / SIDE, (1.0, 1.0))
    return in_unit_square.simplified(preprocessing.tolerance, preprocessing.max_points)


def _trace(mask: Pixels, covered: Pixels) -> list[Floats]:
    """Returns the parts of the mask's contours that are not yet in `covered`, and draws them into it."""
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    pieces: list[Floats] = []
    for contour in sorted((c[:, 0] for c in contours if len(c) >= MIN_STROKE), key=len, reverse=True):
        x, y = contour.T
        if np.count_nonzero(uncovered := covered[y, x] == 0) < MIN_PIECE:
            continue
        first_visits = np.unique(y * SIDE + x, return_index=True)[1]  # a contour passes a thin edge twice
        fresh = np.zeros(1 + len(contour) + 1, bool)
        fresh[1 + first_visits] = uncovered[first_visits]
        runs = np.flatnonzero(fresh[1:] != fresh[:-1]).reshape(-1, 2).tolist()
        lines = [contour[start:stop] for start, stop in runs if stop - start >= MIN_PIECE]
        cv2.polylines(covered, lines, False, 1, 2 * LINE_SPACING)
        pieces += [line.astype(np.float32) for line in lines]
    return pieces


def _joined(pieces: list[Floats]) -> list[Floats]:
    """Joins pieces whose ends nearly meet, and returns the strokes longest first."""
    pool = StrokePool(sorted(pieces, key=len)[-8 * MAX_STROKES :])  # texture can give thousands of pieces
    strokes = []
    for index in reversed(range(len(pool.strokes))):
        if (stroke := pool.take(index)) is None:
            continue
        for _ in ("forward", "backward"):
            while (piece := pool.take_nearest(stroke[-1], JOIN_GAP)) is not None:
                stroke = np.concatenate([stroke, piece])
            stroke = stroke[::-1]
        strokes.append(stroke)
    return sorted((stroke for stroke in strokes if len(stroke) >= MIN_STROKE), key=len, reverse=True)


def _within_budget(strokes: list[Floats]) -> list[Floats]:
    ink = np.cumsum([stroke_length(stroke) for stroke in strokes[:MAX_STROKES]]) / SIDE
    return strokes[: max(1, int((ink <= MAX_INK).sum()))]


def _smoothed(stroke: Floats) -> Floats:
    """Smooths out a stroke's pixel staircase, which would use up points."""
    return np.concatenate([stroke[:1], (stroke[:-2] + stroke[1:-1] + stroke[2:]) / 3, stroke[-1:]])
