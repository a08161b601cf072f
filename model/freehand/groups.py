"""Shares lines out among pens. Lines whose ends meet go to one pen, which may draw them as one stroke or several."""

from collections.abc import Sequence

import numpy as np

from photo2strokes.data_shards.sketches.sketch import Floats
from photo2strokes.model.freehand.polar import SPACING

REACH = 9.0  # pixels between ends that meet


def connected(lines: Sequence[Floats]) -> list[list[int]]:
    """Returns the indices of each group's lines, in order, and the groups in the order of their first lines."""
    ends = np.array([complex(*line[end]) for line in lines for end in (0, -1)])
    labels = np.arange(len(lines))
    for one, other in np.argwhere(np.triu(abs(ends - ends[:, None]) <= REACH, 1)) // 2:
        labels[labels == max(labels[one], labels[other])] = min(labels[one], labels[other])
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


def evenly_spaced(line: Floats) -> Floats:
    """Returns points along a line, about SPACING apart, with both its ends."""
    along = np.concatenate([[0], np.hypot(*np.diff(line, axis=0).T).cumsum()])
    even = np.linspace(0, along[-1], 2 + int(along[-1] / SPACING))
    return np.column_stack([np.interp(even, along, axis) for axis in line.T]).astype(np.float32)


def pen_start(points: Floats) -> Floats:
    """Returns where a pen waits before it draws these points: just off their top left."""
    return np.asarray(points.min(0) - 2 * SPACING, np.float32)
