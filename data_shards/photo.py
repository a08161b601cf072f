"""The one path from an image file to what the model sees, for packing, drawing and serving."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from photo2strokes.data_shards import storage
from photo2strokes.data_shards.errors import InputError
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketch import Sketch

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp")
MAX_PIXELS = 80_000_000
GROUND_TOLERANCE = 15  # of 255, in any channel

PhotoSource = str | Path | bytes | Image.Image | Pixels


@dataclass(frozen=True)
class Photo:
    pixels: Pixels
    """A square with the object centred like a fitted sketch."""
    corner: tuple[float, float]
    """Where that square begins in the original, in its pixels."""
    side: float
    original_size: tuple[int, int]

    def overlay(self, sketch: Sketch) -> Sketch:
        """Moves a sketch from the unit square to the original's own coordinates."""
        return sketch.transformed(self.side, self.corner, self.original_size)


def read_photo(source: PhotoSource, preprocessing: Preprocessing) -> Photo:
    with opened(source) as image:
        return _centre_object(image, preprocessing)


@contextmanager
def opened(source: PhotoSource) -> Iterator[Image.Image]:
    """Upright, opaque and in RGB. A ValueError inside the block is blamed on the file."""
    name = str(source) if isinstance(source, str | Path) else "the image"
    # Pillow reports some damaged files as a SyntaxError or a TypeError.
    with storage.blame(name, ValueError, SyntaxError, TypeError, Image.DecompressionBombError):
        try:
            image = _open(source)
        except UnidentifiedImageError:
            raise InputError(f"{name}: not an image in a known format") from None
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width} × {image.height} is over {MAX_PIXELS // 10**6} megapixels")
        yield _opaque_rgb(ImageOps.exif_transpose(image))


def foreground(pixels: Pixels) -> Pixels:
    """255 where a pixel differs from the plain ground."""
    ground = ground_colour(pixels)
    return ~np.asarray(cv2.inRange(pixels, ground - GROUND_TOLERANCE, ground + GROUND_TOLERANCE), np.uint8)


def ground_colour(pixels: Pixels) -> np.ndarray:
    return np.asarray(np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), axis=0))


def _open(source: PhotoSource) -> Image.Image:
    if isinstance(source, Image.Image):
        return source
    if isinstance(source, np.ndarray):
        return Image.fromarray(source)
    return Image.open(io.BytesIO(source if isinstance(source, bytes) else storage.read(str(source))))


def _opaque_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow would clip 16-bit grey rather than scale it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _centre_object(image: Image.Image, preprocessing: Preprocessing) -> Photo:
    # A large photo is first averaged down, which also keeps its grain from counting as the object.
    step = max(1, max(image.size) // (4 * preprocessing.image_size))
    image_small = image.reduce(step)
    pixels = np.asarray(image_small)
    left, top, width, height = cv2.boundingRect(_without_specks(foreground(pixels)))
    if not width:
        raise ValueError("the image is one plain colour, with no object in it")
    side = round(max(width, height) / (1 - 2 * preprocessing.margin))
    left, top = left - (side - width) // 2, top - (side - height) // 2
    square = Image.new("RGB", (side, side), tuple(int(channel) for channel in ground_colour(pixels)))
    square.paste(image_small, (-left, -top))
    square = square.resize((preprocessing.image_size,) * 2, Image.Resampling.BICUBIC)
    return Photo(np.asarray(square), (left * step, top * step), side * step, image.size)


def _without_specks(mask: Pixels) -> Pixels:
    """Dust and compression noise would stretch the object's box."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
    areas = statistics[:, cv2.CC_STAT_AREA]
    areas[0] = 0
    return np.asarray((areas > 0.002 * areas.sum())[labels], np.uint8)
