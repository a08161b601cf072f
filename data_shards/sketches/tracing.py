"""Traces thin lines in an image into strokes, and orders strokes for drawing."""

from collections.abc import Iterator, Sequence

import numpy as np

from photo2strokes.data_shards.sketches.sketch import Floats

_NEIGHBOURS = ((1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1))  # straight ones first


def followed(lines: np.ndarray) -> Iterator[Floats]:
    """Yields one-pixel-wide lines as x, y points, traced from pixel to pixel. A branch becomes its own line."""
    unvisited = {(x, y) for y, x in np.argwhere(lines).tolist()}

    def follow(x: int, y: int) -> Iterator[tuple[int, int]]:
        while step := next(((x + dx, y + dy) for dx, dy in _NEIGHBOURS if (x + dx, y + dy) in unvisited), None):
            unvisited.remove(step)
            x, y = step
            yield step

    for start in sorted(unvisited):
        if start in unvisited:
            unvisited.remove(start)
            one_way, other_way = list(follow(*start)), list(follow(*start))
            yield np.array([*reversed(other_way), start, *one_way], np.float32)


def in_drawing_order(strokes: Sequence[Floats], pen: Floats) -> list[Floats]:
    """Orders strokes greedily by the end nearest to the pen, as people mostly continue with a nearby line."""
    pool, ordered = StrokePool(strokes), []
    while (stroke := pool.take_nearest(pen, np.inf)) is not None:
        ordered.append(stroke)
        pen = stroke[-1]
    return ordered


class StrokePool:
    """A set of strokes, each of which can be taken once."""

    def __init__(self, strokes: Sequence[Floats]) -> None:
        self.strokes = strokes
        self.ends = np.array(
            [complex(*stroke[end].tolist()) for stroke in strokes for end in (0, -1)] + [np.inf], complex
        )

    def take(self, index: int) -> Floats | None:
        was_there, self.ends[2 * index : 2 * index + 2] = self.ends[2 * index] != np.inf, np.inf
        return self.strokes[index] if was_there else None

    def take_nearest(self, pen: Floats, reach: float) -> Floats | None:
        """Takes the stroke with an end nearest the pen, oriented from that end. Returns None if none is in `reach`."""
        gaps = np.abs(self.ends - complex(*pen.tolist()))
        index, from_far_end = divmod(nearest := int(gaps.argmin()), 2)
        stroke = self.take(index) if gaps[nearest] <= reach else None
        return stroke[::-1] if stroke is not None and from_far_end else stroke
