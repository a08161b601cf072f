"""From the shapes of a vector picture, laid over each other, to the pen strokes that stay in view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.readers.scans import centre_lines
from photo2strokes.data_shards.tracing import in_drawing_order

Colour = tuple[int, int, int]
Points = NDArray[np.float64]

SIDE = 1024  # pixels that the drawing spans, where it must be rendered
WIDEST_PEN = 0.06  # of the drawing; a filled shape that is wider is a surface
SAME_COLOUR = 6  # of 255
MOST_TRACED = 200  # times the drawing's area, in the boxes of all filled shapes
MOST_PIECES = 64  # in which a straight line is tried against the eraser


@dataclass(frozen=True)
class Mark:
    lines: list[Points]
    pen: Colour | None
    pen_width: float
    fill: Colour | None


def visible_strokes(marks: Sequence[Mark], paper: Colour) -> list[Points]:
    """Whatever has the paper's colour is no ink, and erases the ink before it."""

    def is_paper(colour: Colour | None) -> bool:
        return colour is not None and max(abs(a - b) for a, b in zip(colour, paper, strict=True)) < SAME_COLOUR

    inked = [line for mark in marks if not is_paper(mark.pen or mark.fill or paper) for line in mark.lines]
    if not inked or not (np.abs(points := np.concatenate(inked)) < 1e9).all():
        return inked  # for the caller to refuse
    corner, scale = points.min(0), (SIDE - 1) / (np.ptp(points, axis=0).max() or 1)
    erased, strokes = np.zeros((SIDE, SIDE), np.uint8), list[Points]()
    is_erasing, traced = False, [np.ptp(np.concatenate(m.lines), axis=0) * scale for m in marks if m.fill and not m.pen]
    if sum(box.clip(max=SIDE).prod() for box in traced) > MOST_TRACED * SIDE**2:
        raise ValueError(f"its filled shapes span the drawing over {MOST_TRACED} times")
    for mark in reversed(marks):
        pixels = [
            np.nan_to_num((line - corner) * scale).clip(-8 * SIDE, 8 * SIDE).round().astype(np.int32)
            for line in mark.lines
        ]
        if mark.pen and not is_paper(mark.pen):
            own = mark.lines
        elif mark.fill and not is_paper(mark.pen or mark.fill):
            own = [line / scale + corner for line in _traced(pixels)]
        else:
            own = []
        for line in reversed(own):
            strokes += list(_spared(line, erased, corner, scale))[::-1] if is_erasing else [line]
        if is_paper(mark.pen):
            cv2.polylines(erased, pixels, False, 1, int(np.clip(np.nan_to_num(mark.pen_width * scale), 1, SIDE)))
        if is_paper(mark.fill):
            cv2.fillPoly(erased, pixels, 1)
        is_erasing |= is_paper(mark.pen) or is_paper(mark.fill)
    return strokes[::-1]


def _traced(outline: list[NDArray[np.int32]]) -> list[Points]:
    """Tablets write a stroke of varying width as its filled outline, and a dot as a disc."""
    points = np.concatenate(outline)
    corner = points.min(0) - 2
    ink = np.zeros((points.max(0) - corner + 3)[::-1], np.uint8)
    for line in outline:  # one that crosses itself would leave a hole by the even-odd rule
        cv2.polylines(ink, [line - corner], True, 1)
    cv2.fillPoly(ink, [line - corner for line in outline], 1)
    inside = cv2.distanceTransform(ink, cv2.DIST_L2, 3)
    if (half_width := inside.max()) > (widest := WIDEST_PEN * SIDE / 2):
        # A surface is no ink. But a traced drawing is one shape, whose lines must not go with its solid patches.
        ink[raster.distance_to(inside > widest) < 2 * widest] = 0
        if not ink.any():
            return []
    elif max(ink.shape) - 4 < 3 * half_width:
        return [((points.min(0) + points.max(0)) / 2)[None]]
    return [line + corner for line in in_drawing_order(centre_lines(ink > 0), (points[0] - corner).astype(np.float32))]


def _spared(line: Points, erased: NDArray[np.uint8], corner: Points, scale: float) -> Iterator[Points]:
    pieces = np.ceil(np.hypot(*np.diff(line, axis=0).T) * scale / 2).clip(1, MOST_PIECES)
    own = np.concatenate([[0], pieces.cumsum()]).astype(int)
    along = np.column_stack([np.interp(np.arange(own[-1] + 1), own, axis) for axis in line.T])
    x, y = ((along - corner) * scale).round().astype(int).clip(0, SIDE - 1).T
    for start, stop in np.flatnonzero(np.diff(erased[y, x] == 0, prepend=False, append=False)).reshape(-1, 2):
        yield along[np.union1d(own[(start <= own) & (own < stop)], [start, stop - 1])]
