"""From lines in an image to strokes in an order."""

import math
from collections.abc import Iterator

import numpy as np

from photo2strokes.data_shards.sketch import Floats

_NEIGHBOURS = ((1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1))  # straight ones first


def followed(lines: np.ndarray) -> Iterator[Floats]:
    """Thin lines as x, y points, followed from pixel to pixel. A branch becomes a line of its own."""
    left = {(x, y) for y, x in np.argwhere(lines).tolist()}

    def follow(x: int, y: int) -> Iterator[tuple[int, int]]:
        while step := next(((x + dx, y + dy) for dx, dy in _NEIGHBOURS if (x + dx, y + dy) in left), None):
            left.remove(step)
            x, y = step
            yield step

    for start in sorted(left):
        if start in left:
            left.remove(start)
            one_way, other_way = list(follow(*start)), list(follow(*start))
            yield np.array([*reversed(other_way), start, *one_way], np.float32)


def in_drawing_order(strokes: list[Floats], pen: Floats) -> list[Floats]:
    """People mostly go on with a line near the pen. Empties `strokes`."""
    ordered: list[Floats] = []
    while (stroke := take_nearest(strokes, pen, np.inf)) is not None:
        ordered.append(stroke)
        pen = stroke[-1]
    return ordered


def take_nearest(strokes: list[Floats], pen: Floats, reach: float) -> Floats | None:
    """Removes the stroke with an end nearest the pen, and returns it starting from that end."""
    if not strokes:
        return None
    here = pen.tolist()
    gaps = [math.dist(here, stroke[end].tolist()) for stroke in strokes for end in (0, -1)]
    if min(gaps) > reach:
        return None
    index, from_far_end = divmod(gaps.index(min(gaps)), 2)
    return strokes.pop(index)[:: -1 if from_far_end else 1]
