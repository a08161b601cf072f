"""What a reader yields, and the limits that all readers share. docs/files.md states them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from photo2strokes.common.errors import InputError
from photo2strokes.data_shards.sketches.sketch import Sketch

MAX_POINTS, MAX_STROKES = 200_000, 20_000  # of one drawing
MAX_TEXT_BYTES = 32 * 2**20  # of one drawing: an SVG, or a row
MAX_ARRAY_BYTES = 2**30  # of a file that is read whole, unpacked
MAX_EXPANSION = 200  # of a compressed file, once it unpacks to over MAX_TEXT_BYTES


@dataclass(frozen=True)
class NamedSketch:
    name: str
    sketch: Sketch
    photo: str | None = None
    """The name of the photo that it shows, where that is known."""
    is_file: bool = False
    """Whether the name is a file's path in its folder. Any other name is text from inside a file."""
    url: str = ""
    """The URL of the file that it was read from."""


SketchEntry = NamedSketch | InputError | Callable[[], NamedSketch | InputError]
"""A sketch, the error for an unreadable one (so that reading goes on), or a picklable function that reads one."""


def check_counts(points: int, strokes: int = 0) -> None:
    if points > MAX_POINTS or strokes > MAX_STROKES:
        raise ValueError(f"the drawing has over {MAX_POINTS:,} points or {MAX_STROKES:,} strokes")


def checked_sketch(points: np.ndarray, lifts: np.ndarray) -> Sketch:
    """Builds a Sketch within the limits from absolute x, y points and flags that are set where the pen lifts."""
    check_counts(len(points), len(ends := np.flatnonzero(lifts) + 1))
    return Sketch.from_strokes(np.split(points, ends))


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(MAX_TEXT_BYTES, MAX_EXPANSION * packed):
        raise ValueError(f"it unpacks to over {MAX_EXPANSION} times its size")
