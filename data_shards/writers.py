"""The formats that a drawing is written in."""

import json
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from photo2strokes.data_shards.errors import InputError
from photo2strokes.data_shards.raster import encode_png, ink

Strokes = Sequence[NDArray[np.float32]]
PageSize = tuple[float, float]
Writer = Callable[[Strokes, PageSize, str], bytes]

PEN_WIDTH = 0.008  # of the page's longer side
PNG_SIDE = 1024
SECONDS_TO_DRAW = 4.0
_ANIMATION = """<style>
path { stroke-dasharray: 1 2; animation: draw var(--time) linear var(--wait) backwards }
@keyframes draw { from { stroke-dashoffset: 1.01 } }
@media (prefers-reduced-motion) { path { animation: none } }
</style>
"""


def svg(strokes: Strokes, size: PageSize, *, animated: bool = False) -> str:
    """One path a stroke, in drawing order. An animated one draws itself once, with no script."""
    width, height = size
    paths = animated_paths(strokes) if animated else "".join(f'<path d="{path_data(s)}"/>\n' for s in strokes)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:g} {height:g}" fill="none" '
        f'stroke="#111" stroke-width="{PEN_WIDTH * max(size):.3g}" stroke-linecap="round" '
        f'stroke-linejoin="round">\n{_ANIMATION if animated else ""}{paths}</svg>\n'
    )


def animated_paths(strokes: Strokes) -> str:
    """With when each stroke starts and how long it takes, for a pen that moves at one speed and pauses between."""
    lengths = np.array([np.hypot(*np.diff(stroke, axis=0).T).sum() for stroke in strokes])
    turns = lengths + 0.02 * (lengths.sum() or 1)
    times = SECONDS_TO_DRAW * turns / turns.sum()
    return "".join(
        f'<path d="{path_data(stroke)}" pathLength="1" style="--wait:{end - time:.2f}s;--time:{time:.2f}s"/>\n'
        for stroke, time, end in zip(strokes, times, times.cumsum(), strict=True)
    )


def path_data(stroke: NDArray[np.float32]) -> str:
    first, *rest = (f"{x:.5g} {y:.5g}" for x, y in stroke.tolist())
    return f"M{first}L{' '.join(rest or [first])}"  # a dot is a line of no length, shown by its round cap


def ndjson_row(strokes: Strokes, key: str) -> bytes:
    """A Quick, Draw! row."""
    drawing = [[[float(f"{value:.5g}") for value in axis] for axis in s.T.tolist()] for s in strokes]
    return json.dumps({"key_id": key, "drawing": drawing}, separators=(",", ":")).encode() + b"\n"


def png(strokes: Strokes, size: PageSize) -> bytes:
    width, height = (max(1, round(PNG_SIDE * side / max(size))) for side in size)
    square = ink([stroke / max(size) for stroke in strokes], PNG_SIDE, PEN_WIDTH)
    return encode_png(255 - square[:height, :width])


WRITERS: dict[str, Writer] = {
    ".svg": lambda strokes, size, key: svg(strokes, size).encode(),
    ".png": lambda strokes, size, key: png(strokes, size),
    ".ndjson": lambda strokes, size, key: ndjson_row(strokes, key),
}


def for_path(path: str) -> Writer:
    suffix = PurePosixPath(path).suffix.lower()
    if suffix not in WRITERS:
        raise InputError(f"{path}: a drawing can be written as {', '.join(WRITERS)}")
    return WRITERS[suffix]
