"""What marks each made-up hand, as one number for a sketch. Only benchmarks and tests know these; training does not."""

from collections.abc import Callable, Sequence

import numpy as np

from photo2strokes.data_shards.raster import stroke_length
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.evaluation.geometry import retraced_share

Trait = Callable[[Sketch], float]


def along_an_axis(sketch: Sketch) -> float:
    """The share of ink within 5° of an axis."""
    moves = np.concatenate(_moves(sketch))
    return float(np.average(abs(np.sin(2 * np.angle(moves))) < np.sin(np.radians(10)), weights=abs(moves)))


def in_straight_lines(sketch: Sketch) -> float:
    """The share of ink in straight segments longer than 6% of the page."""
    lengths = abs(np.concatenate(_moves(sketch)))
    return float(np.average(lengths > 0.06, weights=lengths))


def stroke_size(sketch: Sketch) -> float:
    """The log length of the stroke that a point of ink lies on, on average."""
    lengths = np.array([stroke_length(stroke) for stroke in sketch.strokes]) + 1e-6
    return float(np.average(np.log(lengths), weights=lengths))


def in_the_longest_stroke(sketch: Sketch) -> float:
    return max(map(stroke_length, sketch.strokes)) / sketch.ink_length


def corners(sketch: Sketch) -> float:
    """Turns of over 45°, per page width of ink."""
    return float((abs(_turns(sketch)) > np.pi / 4).sum() / sketch.ink_length)


def loops(sketch: Sketch) -> float:
    """Whole turns that a stroke makes in one direction, per page width of ink."""
    return float(sum(abs(_turns(Sketch((s,))).sum()) for s in sketch.strokes) / (2 * np.pi * sketch.ink_length))


def detour(sketch: Sketch) -> float:
    """The ink's length, over that of the same strokes measured in steps of 6% of the page."""
    return sketch.ink_length / sum(stroke_length(hand.evenly_spaced(stroke, 0.06)) for stroke in sketch.strokes)


TRAITS: dict[str, Trait] = {
    "boxy": along_an_axis,
    "doubled": retraced_share,
    "angular": in_straight_lines,
    "dashed": stroke_size,
    "sketchy": stroke_size,
    "one-line": in_the_longest_stroke,
    "zigzag": corners,
    "looped": loops,
    "scalloped": detour,
}


def measured(name: str, sketches: Sequence[Sketch]) -> float:
    """Returns the mean trait of sketches in the unit square."""
    return float(np.mean([TRAITS[name](sketch) for sketch in sketches if sketch.ink_length]))


def _moves(sketch: Sketch) -> list[np.ndarray]:
    return [np.diff(stroke @ [1, 1j]) for stroke in sketch.simplified(0.002, sketch.point_count).strokes]


def _turns(sketch: Sketch) -> np.ndarray:
    return np.concatenate([np.angle(moves[1:] * moves[:-1].conj()) for moves in _moves(sketch)])
