"""Shares lines out among pens. Lines whose ends meet go to one pen, which may draw them as one stroke or several."""

import math
from collections.abc import Sequence

import numpy as np

from photo2strokes.data_shards.raster import stroke_length
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Floats
from photo2strokes.model.freehand.pen.polar import SPACING

REACH, REACH_SHARE = 9.0, 0.2  # ends meet within this many pixels, and this share of the shorter line's length
LONGEST_SHARE = 420  # pixels of line for one pen. Pens run side by side, so the longest share sets a drawing's time
CORNER_SPAN, SEAM = 8, 4.0  # pixels over which a corner is measured, and between two pens' strokes that are one
SMALL, MAX_ZOOM = 50.0, 2.5  # a group narrower than this is drawn enlarged, as a hand is steadier on details
WAITING_GAP = 2 * SPACING  # a pen begins this far above and to the left of its points


def shared_out(lines: Sequence[Floats]) -> list[list[list[Floats]]]:
    """Returns the lines of each pen of each group."""
    return [shares([lines[member] for member in group]) for group in connected(lines)]


def connected(lines: Sequence[Floats]) -> list[list[int]]:
    """Returns the indices of each group's lines, in order, and the groups in the order of their first lines."""
    ends = np.array([complex(*line[end]) for line in lines for end in (0, -1)])
    reach = np.minimum(REACH, [REACH_SHARE * stroke_length(line) for line in lines]).repeat(2)
    labels = np.arange(len(lines))
    for one, other in np.argwhere(np.triu(abs(ends - ends[:, None]) <= np.minimum(reach, reach[:, None]), 1)) // 2:
        labels[labels == max(labels[one], labels[other])] = min(labels[one], labels[other])
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


def shares(group: Sequence[Floats]) -> list[list[Floats]]:
    """Returns the lines for each of a group's pens. Points are a pixel apart, and a long line is cut at corners."""
    if sum(map(len, group)) <= LONGEST_SHARE:
        return [list(group)]
    return [[piece] for line in group for piece in _cut(line)]


def _cut(line: Floats) -> list[Floats]:
    if len(line) <= LONGEST_SHARE:
        return [line]
    even = len(line) // math.ceil(len(line) / LONGEST_SHARE)
    places = np.arange(2 * even // 3, min(LONGEST_SHARE, 4 * even // 3))
    chords = np.hypot(*(line[places + CORNER_SPAN] - line[places - CORNER_SPAN]).T)
    corner = places[chords.argmin()]
    return [line[: corner + 1], *_cut(line[corner:])]


def joined(by_pen: Sequence[Sequence[Floats]], reach: float) -> list[Floats]:
    """Returns the pens' strokes, with ends that different pens made joined if within `reach`, the nearest first."""
    strokes = [stroke for own in by_pen for stroke in own]
    pens = [np.array([pen, pen]) for pen, own in enumerate(by_pen) for _ in own]
    while len(strokes) > 1:
        ends, made_by = np.concatenate([stroke[[0, -1]] for stroke in strokes]) @ [1, 1j], np.concatenate(pens)
        numbers = np.arange(len(ends)) // 2
        gaps = np.where((numbers[:, None] < numbers) & (made_by[:, None] != made_by), abs(ends[:, None] - ends), np.inf)
        if gaps.min() > reach:
            break
        (first, first_end), (second, second_end) = (divmod(end, 2) for end in divmod(int(gaps.argmin()), len(ends)))
        way, order = -1 if first_end == second_end else 1, 1 if first_end else -1
        strokes[first] = np.concatenate([strokes[first], strokes.pop(second)[::way]][::order])
        pens[first] = np.concatenate([pens[first], pens.pop(second)[::way]][::order])[[0, -1]]
    return strokes


def evenly_spaced(line: Floats) -> Floats:
    """Returns points along a line, about SPACING apart, with both its ends."""
    return hand.evenly_spaced(line, SPACING)


def pen_points(lines: Sequence[Floats]) -> tuple[Floats, float]:
    """Returns the points that a pen sees of its lines, and how much they are enlarged."""
    zoom = min(MAX_ZOOM, max(1.0, SMALL / float(np.ptp(np.concatenate(lines), axis=0).max() + 1)))
    return np.concatenate([evenly_spaced(zoom * line) for line in lines]), zoom
