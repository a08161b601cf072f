"""How like one hand another is, by the distributions of a few measures along their lines.

The measures are local and weighted by ink, so they depend little on what is drawn, or on how much of it.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from photo2strokes.data_shards.raster import stroke_length
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Sketch

STEP = 0.006  # of the page, between the points that are measured
CHORDS = (2, 5, 14)  # in steps: the scales at which turns are measured
BINS = 12
TURNS = np.radians([2, 4, 7, 11, 17, 25, 37, 55, 80, 110, 145])
WAVER_CHORDS, WAVERS = (4, 8), np.radians([2, 3.5, 5, 7, 10, 14, 19, 25, 33, 45, 60])
STROKE_LENGTHS = np.geomspace(0.02, 6, BINS - 1)
NEAR, OWN_LINE = 0.012, 6  # ink is drawn twice within this distance of ink that was laid over so many steps before
MAX_POINTS = 6000
SHARPNESS = 2.5
WEIGHTS = np.array([1, 0.3, 1, 0.5, 1, 2, 1, 1])
"""Of each measure. A stroke's length depends on what is drawn, and the widest turns are what the eye sees first."""


def histograms(sketch: Sketch) -> np.ndarray:
    """Returns (measures, BINS) of a sketch in the unit square: direction, stroke length, retracing, turns, wavers."""
    step = max(STEP, sketch.ink_length / MAX_POINTS)
    lines = [hand.evenly_spaced(stroke, step) for stroke in sketch.strokes]
    paths = [line @ [1, 1j] for line in lines]
    directions = [np.angle(path[2:] - path[:-2]) * BINS / np.pi for path in paths]
    bins = [
        [each.round().astype(int) % BINS for each in directions],
        [np.full(len(line), STROKE_LENGTHS.searchsorted(stroke_length(line))) for line in lines],
        [_is_drawn_twice(np.concatenate(lines))] if lines else [],
        *([TURNS.searchsorted(abs(_turns(path, chord))) for path in paths] for chord in CHORDS),
        *([WAVERS.searchsorted(_wavers(path, chord)) for path in paths] for chord in WAVER_CHORDS),
    ]
    return np.array([np.bincount(np.concatenate([np.zeros(0, int), *each]), minlength=BINS) for each in bins])


def likeness(ours: Sequence[np.ndarray] | np.ndarray, theirs: Sequence[np.ndarray] | np.ndarray) -> float:
    """Returns exp(−2.5 ‖d‖) for two sets of sketches' histograms.

    d holds the total variation distance for direction, and the Kolmogorov–Smirnov distance for each other measure.
    A measure counts for less if few strokes are long enough to have it.
    """
    counts = np.array([np.sum(ours, 0), np.sum(theirs, 0)])
    totals = counts.sum(2, keepdims=True).clip(min=1)
    direction, *others = np.subtract(*counts / totals)
    distances = [abs(direction).sum() / 2, *abs(np.cumsum(others, 1)).max(1)]
    weights = WEIGHTS * (totals / totals.max(1, keepdims=True)).min(0)[:, 0]
    return float(np.exp(-SHARPNESS * np.sqrt(weights @ np.square(distances))))


def _turns(path: np.ndarray, chord: int) -> np.ndarray:
    chords = path[chord:] - path[:-chord]
    return np.asarray(np.angle(chords[chord:] * chords[:-chord].conj()))


def _wavers(path: np.ndarray, chord: int) -> np.ndarray:
    """Returns how much of each turn the next one takes back, which tells an unsteady line from a curved one."""
    turns = _turns(path, chord)
    first, second = turns[:-chord], turns[chord:]
    return np.asarray(np.minimum(abs(first), abs(second)) * (first * second < 0))


def _is_drawn_twice(points: np.ndarray) -> np.ndarray:
    earlier, later = KDTree(points).query_pairs(NEAR, output_type="ndarray").T
    return np.isin(np.arange(len(points)), later[later - earlier > OWN_LINE]).astype(int)
