"""Random doodles: curves and polygons that show nothing, for a made-up hand to redraw."""

import numpy as np

from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.sketches.sketch import Sketch

Random = np.random.Generator


def doodle(random: Random) -> Sketch:
    """Returns one large shape and a few smaller ones, in the unit square."""
    sizes = [1, *np.exp(random.uniform(-3, -0.5, random.integers(2, 7)))]
    shapes = [size * _shape(random) + (1 - size) * (random.uniform(-1, 1, 2) @ [1, 1j]) for size in sizes]
    return Sketch.from_strokes(np.column_stack([each.real, each.imag]) for each in shapes).fitted(Preprocessing.margin)


def _shape(random: Random) -> np.ndarray:
    """Returns the points of a blob, a polygon or a part of one, as complex numbers."""
    turn = np.linspace(0, 2 * np.pi, 80 if random.random() < 0.7 else random.integers(4, 7))
    waves = np.arange(1, 8)
    radius = np.exp(np.sin(turn[:, None] * waves + random.uniform(0, 7, 7)) @ random.normal(0, 0.3 / (1 + waves)))
    points = radius * (np.cos(turn) + 1j * random.uniform(0.5, 1) * np.sin(turn)) * np.exp(7j * random.random())
    return np.asarray(points if random.random() < 0.55 else points[: 2 + random.integers(len(points) // 2)])
