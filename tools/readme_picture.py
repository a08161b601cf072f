"""Renders a chair out of boxes, and has the shipped model draw it, for the README and the manual."""

from itertools import product
from pathlib import Path

import cv2
import numpy as np

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.photos.background import foreground
from photo2strokes.sketcher import Sketcher

SIDE = 256
YAW, PITCH, DISTANCE = 0.6, 0.42, 6.0
WOOD, CLOTH = (176, 124, 76), (62, 112, 140)
LIGHT = (0.68, 1.15, 0.9)  # on the faces that look along x, y and z
# From far to near: each box's extent along x (right), y (up) and z (forward), and its colour.
BOXES = (
    *((((x, x + 0.07), (0, 0.9), (z, z + 0.07)), WOOD) for z, x in product((0, 0.93), (0, 0.93))),
    *((((x, x + 0.07), (0.9, 1.4), (0, 0.07)), WOOD) for x in (0, 0.93)),
    (((-0.02, 1.02), (0.88, 1.03), (0.07, 1.04)), CLOTH),
    (((-0.02, 1.02), (1.35, 2.0), (0, 0.1)), CLOTH),
)


def projected(points: np.ndarray) -> np.ndarray:
    x, y, z = (points - (0.5, 1.0, 0.5)).T
    x, z = x * np.cos(YAW) - z * np.sin(YAW), x * np.sin(YAW) + z * np.cos(YAW)
    y, z = y * np.cos(PITCH) - z * np.sin(PITCH), y * np.sin(PITCH) + z * np.cos(PITCH)
    return np.asarray(0.47 + 2.25 * np.column_stack([x, -y]) / (DISTANCE - z)[:, None])


def chair() -> raster.Pixels:
    canvas = np.full((4 * SIDE, 4 * SIDE, 3), 255, np.uint8)
    for (extents, colour), axis in product(BOXES, range(3)):
        corners = np.array([corner for corner in product(*extents) if corner[axis] == extents[axis][1]])
        outline = cv2.convexHull((projected(corners) * len(canvas)).astype(np.int32))
        cv2.fillConvexPoly(canvas, outline, [LIGHT[axis] * channel for channel in colour])
    return raster.resize(canvas, SIDE)


def on_backgrounds(sketcher: Sketcher) -> raster.Pixels:
    """Returns a sheet of the chair on a gradient with a shadow, two kinds of clutter, and the last auto-masked."""
    photo, random = chair(), np.random.default_rng(0)
    mask = foreground(photo)
    floor = cv2.ellipse(np.zeros((SIDE, SIDE)), (135, 205), (80, 20), 0, 0, 360, 1, -1)
    light = np.linspace(1, 0.7, SIDE)[:, None] * (1 - 0.4 * cv2.GaussianBlur(floor, (0, 0), 7))
    hedge, patches = random.uniform((0, 90, 0), (70, 200, 60), (40, 40, 3)), random.uniform(40, 200, (9, 9, 3))
    clutter = (cv2.resize(colours, (SIDE, SIDE)) for colours in (hedge, patches, patches))
    backgrounds = [light[..., None] * (235, 225, 205), *clutter]
    photos = [np.where(mask[..., None], photo, each).astype(np.uint8) for each in backgrounds]
    read = [sketcher.read(each, given) for each, given in zip(photos, (None, None, None, "auto"), strict=True)]
    drawn = [raster.on_paper(sketcher.draw(each).transformed(1 / SIDE, 0, (1, 1)).strokes, SIDE) for each in read]
    return raster.sheet([photos, [each.pixels for each in read], drawn], 128)


if __name__ == "__main__":
    folder = Path(__file__).parent.parent / "docs" / "pictures"
    folder.mkdir(exist_ok=True)
    (folder / "chair.png").write_bytes(raster.encode_png(chair()))
    (folder / "chair.svg").write_text(Sketcher.load().draw(folder / "chair.png").svg(animated=True))
    (folder / "backgrounds.png").write_bytes(raster.encode_png(on_backgrounds(Sketcher.load())))
