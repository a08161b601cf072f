"""Raster helpers: renders strokes, resizes images, lays them out in grids, and encodes PNG."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""(height, width, 3) in RGB, or (height, width) in grey."""

PEN_WIDTH = 0.012  # of the page
_SUBPIXEL_BITS = 4


def ink(strokes: Sequence[NDArray[np.float32]], side: int, pen_width: float = PEN_WIDTH) -> Pixels:
    """Renders strokes in the unit square as a grey image, with ink as 255 and paper as 0."""
    supersampled = 2 * side
    canvas = np.zeros((supersampled, supersampled), np.uint8)
    # Repeating the last point makes a dot visible. Clipping keeps wild points within int32.
    lines = [np.concatenate([stroke, stroke[-1:]]).clip(-100, 100) * supersampled - 0.5 for stroke in strokes]
    fixed_point = [np.round(line * 2**_SUBPIXEL_BITS).astype(np.int32) for line in lines]
    cv2.polylines(canvas, fixed_point, False, 255, max(1, round(pen_width * supersampled)), cv2.LINE_AA, _SUBPIXEL_BITS)
    return resize(canvas, side)


def stroke_length(stroke: NDArray[np.floating]) -> float:
    return float(np.hypot(*np.diff(stroke, axis=0).T).sum())


def distance_to(mask: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Returns the distance from each pixel to the nearest set pixel."""
    return np.asarray(cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3), np.float32)


def on_paper(strokes: Sequence[NDArray[np.float32]], side: int, pen_width: float = PEN_WIDTH) -> Pixels:
    return np.repeat(255 - ink(strokes, side, pen_width)[..., None], 3, axis=-1)


def resize(pixels: Pixels, side: int) -> Pixels:
    interpolation = cv2.INTER_AREA if side < len(pixels) else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (side, side), interpolation=interpolation), np.uint8)


def squared(pixels: Pixels) -> Pixels:
    """Returns an image in the middle of a white square."""
    extra = max(pixels.shape[:2]) - np.array(pixels.shape[:2])
    return np.pad(pixels, [*((n // 2, n - n // 2) for n in extra), (0, 0)][: pixels.ndim], constant_values=255)


def sheet(rows: Sequence[Sequence[Pixels]], side: int) -> Pixels:
    """Lays out RGB images in a grid with thin grey lines between them."""
    pitch = side + 1
    canvas = np.full((len(rows) * pitch + 1, max(map(len, rows)) * pitch + 1, 3), 220, np.uint8)
    for y, row in enumerate(rows):
        for x, picture in enumerate(row):
            canvas[y * pitch + 1 : (y + 1) * pitch, x * pitch + 1 : (x + 1) * pitch] = resize(picture, side)
    return canvas


def encode_png(pixels: Pixels) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels)[1].tobytes()


def decode_png(content: bytes) -> Pixels:
    """Decodes a PNG that `encode_png` wrote. Users' files go through `photos.photo.read_photo` instead."""
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB), np.uint8)
