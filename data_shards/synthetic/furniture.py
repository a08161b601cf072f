"""Synthetic photos and sketches of simple furniture, for tests and benchmarks.

Photos and sketches are generated from different random objects, so no sketch shows any photo.
"""

from collections.abc import Callable

import cv2
import numpy as np

from photo2strokes.common import storage
from photo2strokes.data_shards.formats.writers.drawing_format import ndjson_row
from photo2strokes.data_shards.raster import Pixels, encode_png
from photo2strokes.data_shards.sketches.sketch import Sketch

Random = np.random.Generator
Part = list[tuple[float, float]]
"""Two points are a rod; more are the corners of a panel."""


def _panel(top: float, bottom: float, top_width: float, bottom_width: float) -> Part:
    above, below = top_width / 2, bottom_width / 2
    return [(-above, top), (above, top), (below, bottom), (-below, bottom)]


def _legs(top: float, bottom: float, width: float, splay: float) -> list[Part]:
    return [[(side * width / 2, top), (side * (width / 2 + splay), bottom)] for side in (-1, 1)]


def _chair(random: Random) -> list[Part]:
    width, seat = random.uniform(0.35, 0.55), random.uniform(0.4, 0.55)
    back, front = _panel(0, seat, width, width), _panel(seat, seat + 0.13, width, 1.3 * width)
    return [back, front, *_legs(seat + 0.13, 1, 1.2 * width, random.uniform(0, 0.05))]


def _table(random: Random) -> list[Part]:
    depth, height = random.uniform(0.12, 0.22), random.uniform(0.5, 0.8)
    return [_panel(0, depth, random.uniform(0.65, 0.9), 1), *_legs(depth, height, 0.9, random.uniform(0, 0.05))]


def _lamp(random: Random) -> list[Part]:
    shade, width = random.uniform(0.3, 0.5), random.uniform(0.45, 0.7)
    return [_panel(0, shade, 0.4 * width, width), [(0, shade), (0, 1)], [(-0.18, 1), (0.18, 1)]]


def _dresser(random: Random) -> list[Part]:
    width = random.uniform(0.6, 1.1)
    return [_panel(0, 0.45, width, width), _panel(0.45, 0.9, width, width), *_legs(0.9, 1, 0.8 * width, 0)]


OBJECTS: tuple[Callable[[Random], list[Part]], ...] = (_chair, _table, _lamp, _dresser)


def _object(random: Random) -> Sketch:
    parts = OBJECTS[random.integers(len(OBJECTS))](random)
    return Sketch.from_strokes(parts).fitted(margin=0.12)


def photo(random: Random, side: int = 192) -> Pixels:
    pixels = np.full((side, side, 3), 255, np.uint8)
    parts, colour = _object(random).strokes, random.uniform(70, 200, 3)
    for index, part in enumerate(parts):
        corners = np.round(part * side).astype(np.int32)
        if len(part) == 2:
            cv2.polylines(pixels, [corners], False, (0.5 * colour).tolist(), side // 50, cv2.LINE_AA)
        else:
            cv2.fillPoly(pixels, [corners], ((0.6 if index % 2 else 1.0) * colour).tolist(), cv2.LINE_AA)
    return pixels


def sketch(random: Random) -> Sketch:
    """Returns a random object's outlines with jittered points, so that they do not quite close."""
    outlines = (part if len(part) == 2 else np.concatenate([part, part[:1]]) for part in _object(random).strokes)
    return Sketch.from_strokes(255 * (line + random.normal(0, 0.008, line.shape)) for line in outlines)


def generate(folder: str, photos: int, sketches: int, seed: int = 0) -> tuple[str, str]:
    """Writes a photo folder and a Quick, Draw! file as a user would bring them, and returns both."""
    random = np.random.default_rng(seed)
    photo_folder, sketch_file = storage.join(folder, "photos"), storage.join(folder, "sketches.ndjson")
    for index in range(photos):
        storage.write(storage.join(photo_folder, f"{index:05d}.png"), encode_png(photo(random)))
    storage.write(sketch_file, b"".join(ndjson_row(sketch(random).strokes, str(n)) for n in range(sketches)))
    return photo_folder, sketch_file
