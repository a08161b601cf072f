"""Preprocesses an image file into the model's input. Packing, drawing and serving all use this code."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from photo2strokes.data_shards.formats.writers.svg_writer import PEN_WIDTH
from photo2strokes.data_shards.photos import background, masks
from photo2strokes.data_shards.photos.bars import inside_bars
from photo2strokes.data_shards.photos.clutter import mask_among_clutter
from photo2strokes.data_shards.photos.images import PhotoSource, opened
from photo2strokes.data_shards.photos.shadows import without_shadows
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Sketch

SEARCH_SIDE = 1024  # a larger photo is first averaged down, which also keeps noise from counting as the object


@dataclass(frozen=True)
class Photo:
    pixels: Pixels
    """A square with the object centred like a fitted sketch."""
    corner: tuple[float, float]
    """The square's top left corner, in the original's pixels."""
    side: float
    original_size: tuple[int, int]

    def overlay(self, sketch: Sketch) -> Sketch:
        """Moves a sketch from the unit square to the original's own coordinates.

        Points beyond the photo's edge are clipped to just inside it, so that their lines stay visible.
        """
        moved, rim = sketch.transformed(self.side, self.corner, self.original_size), PEN_WIDTH / 2 * self.side
        return Sketch(tuple(s.clip(rim, np.array(moved.size, np.float32) - rim) for s in moved.strokes), moved.size)


def read_photo(source: PhotoSource, preprocessing: Preprocessing, mask: PhotoSource | None = None) -> Photo:
    """Finds the object in a photo, flattens the background, and crops a square centred on the object."""
    with opened(source, max(SEARCH_SIDE, 2 * preprocessing.image_size)) as picture:
        if (alpha := masks.alpha_of(picture) if mask is None else masks.read_mask(mask, picture)) is not None:
            (pixels, colour), (x, y) = background.cut_out(np.asarray(picture.image.convert("RGB")), alpha), (0, 0)
        else:
            rows, columns = inside_bars(pixels := np.asarray(picture.on_white()))
            (pixels, colour), (x, y) = _on_flat_background(pixels[rows, columns]), (columns.start, rows.start)
        left, top, width, height = background.object_box(pixels, colour)
    side = round(max(width, height) / (1 - 2 * preprocessing.margin))
    left, top = left - (side - width) // 2, top - (side - height) // 2
    square = Image.new("RGB", (side, side), tuple(int(channel) for channel in colour))
    square.paste(Image.fromarray(pixels), (-left, -top))
    square = square.resize((preprocessing.image_size,) * 2, Image.Resampling.BICUBIC)
    corner = (x + left) * picture.step, (y + top) * picture.step
    return Photo(np.asarray(square), corner, side * picture.step, picture.size)


def mask_on_white(pixels: Pixels) -> Pixels | None:
    """Returns the object's mask if the background is white, where no segmentation would do better; else None."""
    if not background.is_white(pixels, background.PLAIN_SHARE):  # more than a sky would be
        return None
    return background.foreground(without_shadows(pixels, background.WHITE), background.WHITE)


def _on_flat_background(pixels: Pixels) -> background.WithBackground:
    if background.is_white(pixels):
        return without_shadows(pixels, background.WHITE), background.WHITE
    if evened := background.evened(pixels):
        pixels, colour = evened
        return background.without_grain(without_shadows(pixels, colour), colour), colour
    return background.cut_out(pixels, mask_among_clutter(pixels))
