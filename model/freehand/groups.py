"""Shares lines out among pens. Lines whose ends meet go to one pen, which may draw them as one stroke or several."""

from collections.abc import Sequence

import numpy as np

from photo2strokes.data_shards.raster import stroke_length
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Floats
from photo2strokes.model.freehand.polar import SPACING

REACH, REACH_SHARE = 9.0, 0.2  # ends meet within this many pixels, and this share of the shorter line's length


def connected(lines: Sequence[Floats]) -> list[list[int]]:
    """Returns the indices of each group's lines, in order, and the groups in the order of their first lines."""
    ends = np.array([complex(*line[end]) for line in lines for end in (0, -1)])
    reach = np.minimum(REACH, [REACH_SHARE * stroke_length(line) for line in lines]).repeat(2)
    labels = np.arange(len(lines))
    for one, other in np.argwhere(np.triu(abs(ends - ends[:, None]) <= np.minimum(reach, reach[:, None]), 1)) // 2:
        labels[labels == max(labels[one], labels[other])] = min(labels[one], labels[other])
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


def evenly_spaced(line: Floats) -> Floats:
    """Returns points along a line, about SPACING apart, with both its ends."""
    return hand.evenly_spaced(line, SPACING)


def pen_start(points: Floats) -> Floats:
    """Returns where a pen waits before it draws these points: just off their top left."""
    return np.asarray(points.min(0) - 2 * SPACING, np.float32)
