"""Data augmentation. Each function takes its randomness only from the generator that it is given."""

import cv2
import numpy as np

from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch
from photo2strokes.data_shards.sketches.stroke5 import Lengths

STRETCH = 0.15
POINT_DROPOUT = 0.1
SHEAR = 0.05
MIRROR_CHANCE = 0.3  # probability; under a half, as people draw from left to right


def random_stretch(count: int, random: np.random.Generator) -> Floats:
    """Returns random x and y scale factors for each sample."""
    return random.uniform(1 - STRETCH, 1 + STRETCH, (count, 2)).astype(np.float32)


def stretch_rows(rows: Floats, factors: Floats) -> Floats:
    stretched = rows.copy()
    stretched[..., :2] = 0.5 + (rows[..., :2] - 0.5) * factors[:, None]
    return stretched


def stretch_photos(photos: list[Pixels], factors: Floats) -> Pixels:
    """Applies the same scaling as `stretch_rows` to photos, so that they stay aligned with their edges."""
    side = len(photos[0])
    middle = (side - 1) / 2
    stretched = np.empty((len(photos), side, side, 3), np.uint8)
    for photo, (x, y), target in zip(photos, factors.tolist(), stretched, strict=True):
        matrix = np.array([[x, 0, middle * (1 - x)], [0, y, middle * (1 - y)]])
        cv2.warpAffine(photo, matrix, (side, side), target, borderMode=cv2.BORDER_REPLICATE)
    return stretched


def drop_points(rows: Floats, lengths: Lengths, random: np.random.Generator) -> tuple[Floats, Lengths]:
    """Drops random points inside strokes, never a stroke's first or last."""
    lifted = rows[..., 2] > 0
    ends = lifted | np.pad(lifted[:, :-1], ((0, 0), (1, 0)), constant_values=True)
    kept = (ends | (random.random(ends.shape) >= POINT_DROPOUT)) & (np.arange(ends.shape[1]) < lengths[:, None])
    kept_first = np.argsort(~kept, axis=1, kind="stable")
    return rows[np.arange(len(rows))[:, None], kept_first], kept.sum(1)


def warped(sketch: Sketch, margin: float, random: np.random.Generator) -> Sketch:
    """Returns the sketch randomly stretched, sheared and perhaps mirrored, then refitted to the unit square."""
    matrix = np.eye(2) + random.normal(0, SHEAR, (2, 2)) + np.diag(random.uniform(-STRETCH, STRETCH, 2))
    matrix[:, 0] *= -1 if random.random() < MIRROR_CHANCE else 1
    return Sketch(tuple(stroke @ matrix.astype(np.float32) for stroke in sketch.strokes)).fitted(margin)
