"""The stroke-5 encoding that the networks read: an x, y offset and one of three pen states per point.

`rows` are (batch, N_max, 3) absolute x, y and a lift flag, with `lengths` saying how many are real.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from photo2strokes.data_shards.sketches.sketch import Floats, Sketch

Lengths = NDArray[np.int64]

DOWN, LIFTED, FINISHED = 0, 1, 2
ORIGIN = 0.5  # the pen starts in the middle, so that a sketch keeps its place on the page
OFFSET_SCALE = 0.15  # the standard deviation of people's offsets; fixed, so that models carry over


def pad(rows: Sequence[Floats], max_points: int) -> tuple[Floats, Lengths]:
    padded = np.zeros((len(rows), max_points, 3), np.float32)
    for target, source in zip(padded, rows, strict=True):
        target[: len(source)] = source
    return padded, np.array([len(source) for source in rows], np.int64)


def from_rows(rows: Floats, lengths: Lengths) -> Floats:
    real = np.arange(rows.shape[1]) < lengths[:, None]
    points = np.zeros((*real.shape, 5), np.float32)
    points[..., :2] = np.diff(rows[..., :2] - ORIGIN, axis=1, prepend=0) / OFFSET_SCALE * real[..., None]
    points[..., 2 + LIFTED] = rows[..., 2] * real
    points[..., 2 + DOWN] = real - points[..., 2 + LIFTED]
    points[..., 2 + FINISHED] = ~real
    return points


def from_sketches(sketches: Sequence[Sketch], max_points: int) -> Floats:
    return from_rows(*pad([sketch.rows() for sketch in sketches], max_points))


def to_sketch(points: Floats) -> Sketch:
    """Decodes one (N_max, 5) sequence, up to its first FINISHED point."""
    states = points[:, 2:].argmax(-1)
    length = int(np.append(states == FINISHED, True).argmax())
    positions = ORIGIN + OFFSET_SCALE * points[:length, :2].cumsum(0)
    return Sketch.from_rows(np.column_stack([positions, states[:length] == LIFTED]).astype(np.float32))
