"""Writes drawings as SVG: in their photo's coordinates, animated, or on a plotter's page."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from photo2strokes.common.errors import InputError
from photo2strokes.data_shards.raster import stroke_length

Strokes = Sequence[NDArray[np.float32]]
PageSize = tuple[float, float]

PEN_WIDTH = 0.009  # of the drawing's longer side
CORNER_COSINE = 0.8  # cosine of a turn; gentler turns are drawn as curves
SECONDS_TO_DRAW = 4.0
PAGES = {"a3": (297, 420), "a4": (210, 297), "a5": (148, 210), "a6": (105, 148), "letter": (215.9, 279.4)}
PAGE_MARGIN, PLOTTER_PEN = 0.07, 0.5  # of the shorter side, and in millimetres
_ANIMATION = """<style>
path { stroke-dasharray: 1 2; animation: draw var(--time) linear var(--wait) backwards }
@keyframes draw { from { stroke-dashoffset: 1.01; visibility: hidden } }
@media (prefers-reduced-motion) { path { animation: none } }
</style>
"""


def svg(strokes: Strokes, size: PageSize, *, animated: bool = False, page: str | None = None) -> str:
    """Returns an SVG with one path per stroke, in drawing order. An animated one plays once, with no script."""
    pen, unit = pen_width(strokes, size), ""
    if page:
        size, pen, unit = millimetres(page), PLOTTER_PEN, "mm"
        strokes = _centred(strokes, size)
    width, height = size
    paths = animated_paths(strokes) if animated else "".join(f'<path d="{path_data(s)}"/>\n' for s in strokes)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}{unit}" height="{height:g}{unit}" '
        f'viewBox="0 0 {width:g} {height:g}" fill="none" stroke="#111" stroke-width="{pen:.3g}" '
        f'stroke-linecap="round" stroke-linejoin="round">\n{_ANIMATION if animated else ""}{paths}</svg>\n'
    )


def pen_width(strokes: Strokes, size: PageSize) -> float:
    extent = float(np.ptp(np.concatenate(strokes), axis=0).max()) if strokes else 0.0
    return PEN_WIDTH * max(extent, 0.1 * max(size))


def millimetres(page: str) -> PageSize:
    """Returns the width and height in mm of a page such as "a4", "a4-landscape" or "300x200"."""
    name = page.lower().removesuffix("-landscape")
    if name in PAGES:
        width, height = PAGES[name]
        return (width, height) if name == page.lower() else (height, width)
    if sides := re.fullmatch(r"([1-9]\d{0,4}(?:\.\d+)?)(?:mm)? ?[x×] ?([1-9]\d{0,4}(?:\.\d+)?) ?(?:mm)?", page.lower()):
        return float(sides[1]), float(sides[2])
    raise InputError(
        f"the page must be {', '.join(PAGES)}, one of them with -landscape, or WIDTHxHEIGHT in mm, not {page!r}"
    )


def timetable(strokes: Strokes) -> list[tuple[float, float]]:
    """Returns each stroke's start and duration in seconds, for a pen at constant speed that pauses between strokes."""
    lengths = np.array([stroke_length(stroke) for stroke in strokes])
    weights = lengths + 0.02 * (lengths.sum() or 1)
    times = SECONDS_TO_DRAW * weights / (weights.sum() or 1)
    return list(zip(times.cumsum() - times, times, strict=True))


def animated_paths(strokes: Strokes) -> str:
    return "".join(
        f'<path d="{path_data(stroke)}" pathLength="1" style="--wait:{start:.2f}s;--time:{seconds:.2f}s"/>\n'
        for stroke, (start, seconds) in zip(strokes, timetable(strokes), strict=True)
    )


def path_data(stroke: NDArray[np.float32]) -> str:
    """Returns SVG path data through every point: curved where the line bends gently, and straight at corners."""
    points = stroke[np.concatenate([[True], np.diff(stroke, axis=0).any(1)])].astype(float)
    if len(points) == 1:
        return f"M{_numbers(points)}L{_numbers(points)}"  # a dot is a line of no length, shown by its round cap
    moves = np.diff(points, axis=0)
    lengths = np.hypot(*moves.T)[:, None]
    headings, handles = moves / lengths, np.zeros_like(points)
    is_gentle = (headings[:-1] * headings[1:]).sum(1, keepdims=True) > CORNER_COSINE
    # Scale the Bézier handles by the shorter neighbouring segment, or a long straight line would bow.
    handles[1:-1] = is_gentle * (headings[:-1] + headings[1:]) * np.minimum(lengths[:-1], lengths[1:]) / 6
    return f"M{_numbers(points[0])}" + "".join(
        f"C{_numbers(np.array([start + leave, end - arrive, end]))}"
        if leave.any() or arrive.any()
        else f"L{_numbers(end)}"
        for start, leave, arrive, end in zip(points, handles, handles[1:], points[1:], strict=False)
    )


def _numbers(points: np.ndarray) -> str:
    return " ".join(f"{value:.5g}" for value in points.ravel().tolist())


def _centred(strokes: Strokes, page: PageSize) -> Strokes:
    if not strokes:
        return strokes
    points, available = np.concatenate(strokes), np.array(page) - 2 * PAGE_MARGIN * min(page)
    scale = 1 / ((np.ptp(points, axis=0) / available).max() or 1)
    return [(stroke - (points.min(0) + points.max(0)) / 2) * scale + np.array(page) / 2 for stroke in strokes]
