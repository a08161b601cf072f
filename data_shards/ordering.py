"""Putting strokes that were found in an image into an order."""

import numpy as np

from photo2strokes.data_shards.sketch import Floats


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
    gaps = np.linalg.norm(np.array([(stroke[0], stroke[-1]) for stroke in strokes]) - pen, axis=-1)
    index, from_far_end = divmod(int(gaps.argmin()), 2)
    if gaps.min() > reach:
        return None
    return strokes.pop(index)[:: -1 if from_far_end else 1]
