"""The one path from an image file to what the model sees, for packing, drawing and serving."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from photo2strokes.data_shards import ground
from photo2strokes.data_shards.clutter import cover_among_clutter
from photo2strokes.data_shards.images import PhotoSource, Picture, opened
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.shadows import without_shadows
from photo2strokes.data_shards.sketch import Sketch
from photo2strokes.data_shards.svg_writer import PEN_WIDTH

SEARCH_SIDE = 1024  # a larger photo is first averaged down, which also keeps its grain from counting as the object
MOST_COVERED = 0.9  # of the page; an alpha that covers more has only rounded the corners, or made a frame


@dataclass(frozen=True)
class Photo:
    pixels: Pixels
    """A square with the object centred like a fitted sketch."""
    corner: tuple[float, float]
    """Where that square begins in the original, in its pixels."""
    side: float
    original_size: tuple[int, int]

    def overlay(self, sketch: Sketch) -> Sketch:
        """Moves a sketch from the unit square to the original's own coordinates.

        Where the object touches the edge, a line that strays over it is held inside, or it would not be seen.
        """
        moved, rim = sketch.transformed(self.side, self.corner, self.original_size), PEN_WIDTH / 2 * self.side
        return Sketch(tuple(s.clip(rim, np.array(moved.size, np.float32) - rim) for s in moved.strokes), moved.size)


def read_photo(source: PhotoSource, preprocessing: Preprocessing, mask: PhotoSource | None = None) -> Photo:
    with opened(source, max(SEARCH_SIDE, 2 * preprocessing.image_size)) as picture:
        pixels, colour = _on_flat_ground(picture, mask)
        left, top, width, height = ground.object_box(pixels, colour)
    side = round(max(width, height) / (1 - 2 * preprocessing.margin))
    left, top = left - (side - width) // 2, top - (side - height) // 2
    square = Image.new("RGB", (side, side), tuple(int(channel) for channel in colour))
    square.paste(Image.fromarray(pixels), (-left, -top))
    square = square.resize((preprocessing.image_size,) * 2, Image.Resampling.BICUBIC)
    return Photo(np.asarray(square), (left * picture.step, top * picture.step), side * picture.step, picture.size)


def evident_cover(picture: Picture) -> Pixels | None:
    """The object as transparency or a white ground shows it, which no search would better."""
    if (alpha := _alpha(picture)) is not None:
        return alpha
    if not ground.is_white(pixels := np.asarray(picture.on_white()), ground.PLAIN_SHARE):  # more than a sky would be
        return None
    return ground.foreground(without_shadows(pixels, ground.WHITE), ground.WHITE)


def _on_flat_ground(picture: Picture, mask: PhotoSource | None) -> ground.Grounded:
    if (cover := _alpha(picture) if mask is None else _cover(mask, picture)) is not None:
        return ground.cut_out(np.asarray(picture.image.convert("RGB")), cover)
    if ground.is_white(pixels := np.asarray(picture.on_white())):
        return without_shadows(pixels, ground.WHITE), ground.WHITE
    if evened := ground.evened(pixels):
        pixels, colour = evened
        return ground.without_grain(without_shadows(pixels, colour), colour), colour
    return ground.cut_out(pixels, cover_among_clutter(pixels))


def _alpha(picture: Picture) -> Pixels | None:
    if picture.image.mode != "RGBA":
        return None
    alpha = np.asarray(picture.image.getchannel("A"))
    return alpha if (alpha > 0).mean() <= MOST_COVERED else None


def _cover(mask: PhotoSource, photo: Picture) -> Pixels:
    """The object is white in the mask, or else is what its alpha shows."""
    with opened(mask, SEARCH_SIDE, "the mask") as picture:
        (width, height), (photo_width, photo_height) = picture.size, photo.size
        if not 0.97 < (width * photo_height) / (height * photo_width) < 1.03:
            raise ValueError(f"a mask of {width} × {height} does not fit a photo of {photo_width} × {photo_height}")
        cover = _alpha(picture)
        cover = np.asarray(picture.image.convert("L")) if cover is None else cover
        if not cover.any():
            raise ValueError("the mask is all black")
    whole = (cover * np.float32(255 / cover.max())).round().astype(np.uint8)  # some tools write 1 for the object
    return np.asarray(Image.fromarray(whole).resize(photo.image.size, Image.Resampling.BILINEAR))
