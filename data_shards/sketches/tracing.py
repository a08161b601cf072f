"""From lines in an image to strokes in an order."""

from collections.abc import Iterator, Sequence

import numpy as np

from photo2strokes.data_shards.sketches.sketch import Floats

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


def in_drawing_order(strokes: Sequence[Floats], pen: Floats) -> list[Floats]:
    """People mostly go on with a line near the pen."""
    pile, ordered = StrokePool(strokes), []
    while (stroke := pile.take_nearest(pen, np.inf)) is not None:
        ordered.append(stroke)
        pen = stroke[-1]
    return ordered


class StrokePool:
    """Strokes, of which each can be taken once."""

    def __init__(self, strokes: Sequence[Floats]) -> None:
        self.strokes = strokes
        self.ends = np.array(
            [complex(*stroke[end].tolist()) for stroke in strokes for end in (0, -1)] + [np.inf], complex
        )

    def take(self, index: int) -> Floats | None:
        was_there, self.ends[2 * index : 2 * index + 2] = self.ends[2 * index] != np.inf, np.inf
        return self.strokes[index] if was_there else None

    def take_nearest(self, pen: Floats, reach: float) -> Floats | None:
        """The one with an end nearest the pen, starting from that end."""
        gaps = np.abs(self.ends - complex(*pen.tolist()))
        index, from_far_end = divmod(nearest := int(gaps.argmin()), 2)
        stroke = self.take(index) if gaps[nearest] <= reach else None
        return stroke[::-1] if stroke is not None and from_far_end else stroke
