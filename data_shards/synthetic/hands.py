"""Made-up hands: rules that redraw a sketch in the unit square. They are teachers, and training never sees the rule."""

from collections.abc import Callable

import numpy as np

from photo2strokes.data_shards.raster import stroke_length
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch

Random = np.random.Generator


def angular(sketch: Sketch, random: Random) -> Sketch:
    """Long straight lines and sharp corners."""
    straightened = (Sketch((s,)).simplified(min(0.035, 0.06 * stroke_length(s)) + 1e-4, len(s)) for s in sketch.strokes)
    return Sketch(tuple(each.strokes[0] for each in straightened))


def dashed(sketch: Sketch, random: Random) -> Sketch:
    """Short dashes, evenly spaced."""

    def dashes(stroke: Floats) -> list[Floats]:
        count = max(1, round(stroke_length(stroke) / 0.06))
        period = stroke_length(stroke) / (count - 0.35)
        return [hand.along(stroke, period * (n + np.linspace(0, 0.65, 4))) for n in range(count)]

    return Sketch(tuple(dash for stroke in sketch.strokes for dash in dashes(stroke)))


def sketchy(sketch: Sketch, random: Random) -> Sketch:
    """Quick, loose strokes that overlap and miss each other a little."""
    strokes = []
    for stroke in sketch.strokes:
        start, length = 0.0, stroke_length(stroke)
        while start == 0 or start < length - 0.02:
            reach = min(random.uniform(0.12, 0.26), length - start + 0.002)
            first, last = random.normal(0, min(0.012, 0.07 * reach), (2, 2))
            misses = np.linspace(first, last, 8)
            strokes.append(hand.along(stroke, np.linspace(start - 0.06, start + reach + 0.01, 8)) + misses)
            start += reach
    return Sketch.from_strokes(strokes)


def one_line(sketch: Sketch, random: Random) -> Sketch:
    """The pen never lifts: it goes on to the nearest end of another stroke."""
    line, *left = sketch.strokes
    while left:
        gaps = np.array([np.hypot(*(stroke[[0, -1]] - line[-1]).T) for stroke in left])
        index, backwards = divmod(int(gaps.argmin()), 2)
        line = np.concatenate([line, left.pop(index)[:: -1 if backwards else 1]])
    return Sketch((line,))


def _patterned(period: float, offsets: Callable[[np.ndarray], np.ndarray], steps: int) -> "Hand":
    """Returns a hand that repeats a pattern. `offsets` maps its phase to a complex offset, whose real part is ahead."""

    def redrawn(stroke: Floats) -> Floats:
        if (length := stroke_length(stroke)) < 2 * period:
            return stroke
        distances = np.linspace(0, length, steps * round(length / period) + 1)
        here, behind, ahead = (hand.along(stroke, distances + shift) @ [1, 1j] for shift in (0, -period, period))
        moved = here + np.exp(1j * np.angle(ahead - behind)) * offsets(np.arange(len(here)) * 2 * np.pi / steps)
        return np.column_stack([moved.real, moved.imag])

    return lambda sketch, random: Sketch.from_strokes(map(redrawn, sketch.strokes))


Hand = Callable[[Sketch, Random], Sketch]
HANDS: dict[str, Hand] = {
    "angular": angular,
    "dashed": dashed,
    "sketchy": sketchy,
    "one-line": one_line,
    "zigzag": _patterned(0.04, lambda phase: 0.009j * np.cos(phase), 2),
    "looped": _patterned(0.06, lambda phase: 0.016 * np.exp(1j * phase), 10),
    "scalloped": _patterned(0.06, lambda phase: 0.02j * (abs(np.sin(phase / 2)) - 0.6), 6),
}
