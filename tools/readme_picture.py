"""Makes the pictures of the README and the manual with the shipped model, and renders the tests' chair out of boxes."""

from itertools import product
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from photo2strokes.data_shards import raster
from photo2strokes.sketcher import Sketcher

GALLERY, FAILURES = ("dog", "guitar", "bulb"), ("flowers", "city")
HANDS = {"sketchy": None, "angular": None, "one-line": 0.4}  # and their detail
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


def failures(sketcher: Sketcher, folder: Path) -> raster.Pixels:
    """Returns a sheet of photos that are drawn badly, above their drawings."""
    photos = [np.asarray(Image.open(folder / f"{name}.jpg")) for name in FAILURES]
    drawn = [sketcher.draw(photo).transformed(1 / len(photo), 0, (1, 1)) for photo in photos]
    paper = [np.dstack([255 - raster.ink(sketch.strokes, SIDE, 0.005)] * 3) for sketch in drawn]
    return raster.sheet([photos, paper], SIDE)


if __name__ == "__main__":
    folder, sketcher = Path(__file__).parent.parent / "docs" / "pictures", Sketcher.load()
    (folder / "chair.png").write_bytes(raster.encode_png(chair()))
    for name in GALLERY:
        drawing = sketcher.draw(folder / "gallery" / f"{name}.jpg")
        (folder / "gallery" / f"{name}.svg").write_text(drawing.svg(animated=True))
    dog = sketcher.read(folder / "gallery" / "dog.jpg")
    for hand, detail in HANDS.items():
        drawing = Sketcher.load(f"builtin:{hand}").draw(dog, detail=detail)
        (folder / "gallery" / f"dog-{hand}.svg").write_text(drawing.svg(animated=True))
    Image.fromarray(failures(sketcher, folder / "gallery")).save(folder / "failures.jpg", quality=85)
