"""Chooses the best of a photo's tries, using only G_S's own map of the lines to draw and no other network."""

from collections.abc import Sequence

import cv2
import numpy as np

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch

SIDE = 64  # pixels; the constants below are tuned at this size
NEAR, FAR = 0.6, 8.0  # pixels: a line this near counts as drawn, and one this far as missing
STRAY_WEIGHT, RETRACE_WEIGHT, STROKE = 1.0, 1.3, 0.001
PRICE_SPAN = 4000.0  # ratio of a stroke's price at detail 0 to that at detail 1
MIN_STROKE_PIXELS = 3
FINALISTS = 3


def best(tries: Sequence[Sketch], lines: Floats, detail: float) -> Sketch:
    """Returns the try with the lowest cost, without the strokes that only add to its cost."""
    cost = _Cost(lines, detail)
    finalists = sorted(map(_without_specks, tries), key=cost)[:FINALISTS]
    return Sketch(tuple(stroke.points for stroke in min((_pruned(each, cost) for each in finalists), key=cost)))


class _Stroke:
    def __init__(self, points: Floats) -> None:
        self.points, self.pixels = points, (points * SIDE).astype(np.int32)
        self.steps = 1 + int(np.abs(np.diff(self.pixels, axis=0)).max(1, initial=0).sum())
        """Its length in pixels, counting a pixel again each time it is passed."""


class _Cost:
    """Scores a drawing by lines left undrawn, ink where there is no line, ink laid twice, and a price per stroke."""

    def __init__(self, lines: Floats, detail: float) -> None:
        likely = cv2.resize(lines, (SIDE, SIDE))
        self.wanted = likely**2 / (likely**2).sum()
        self.to_lines = raster.distance_to(likely >= min(0.3, likely.max())).clip(max=FAR)
        self.for_stroke, self.for_retracing = STROKE * PRICE_SPAN ** (0.5 - detail), RETRACE_WEIGHT * (1.5 - detail)

    def __call__(self, strokes: Sequence[_Stroke]) -> float:
        ink = cv2.polylines(np.zeros((SIDE, SIDE), np.uint8), [stroke.pixels for stroke in strokes], False, 1) > 0
        if not ink.any():
            return np.inf
        missed = np.vdot(self.wanted, raster.distance_to(ink).clip(NEAR, FAR))
        retraced = 1 - ink.sum() / sum(stroke.steps for stroke in strokes)
        stray = STRAY_WEIGHT * self.to_lines[ink].mean()
        return float(missed + stray + self.for_retracing * retraced + self.for_stroke * len(strokes))


def _without_specks(sketch: Sketch) -> list[_Stroke]:
    """Removes tiny strokes. They are the cheapest way to come near a doubtful line, but nobody draws like that."""
    strokes = [_Stroke(points) for points in sketch.strokes]
    return [stroke for stroke in strokes if stroke.steps >= MIN_STROKE_PIXELS] or strokes


def _pruned(strokes: list[_Stroke], cost: _Cost) -> list[_Stroke]:
    lowest = cost(strokes)
    for stroke in strokes[::-1]:
        if (lower := cost(others := [other for other in strokes if other is not stroke])) < lowest:
            strokes, lowest = others, lower
    return strokes
