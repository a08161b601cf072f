"""Preprocesses an image file into the model's input. Packing, drawing and serving all use this code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from photo2strokes.data_shards.formats.writers.svg_writer import PEN_WIDTH
from photo2strokes.data_shards.photos import AUTO_MASK, NO_MASK, background, masks
from photo2strokes.data_shards.photos.bars import inside_bars
from photo2strokes.data_shards.photos.images import PhotoSource, Picture, opened
from photo2strokes.data_shards.photos.pick import NO_PICK, Pick
from photo2strokes.data_shards.photos.shadows import without_shadows
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.raster import Pixels, stroke_length
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch

SEARCH_SIDE = 1024  # a larger photo is first averaged down, which also keeps noise from counting as the object
FRAME_WIDTH = 0.012  # of the square; a line this near the photo's edge is that edge
MAX_OBJECT = 0.88  # of a photo on white; what covers more is a scene with a white border
MIN_CUT = 0.08  # of an edge; a subject that covers less of it only touches it

FindSubject = Callable[[Pixels, Pick], Pixels]
"""Returns the mask of a cluttered photo's subject, given a pick in fractions of the photo."""


@dataclass(frozen=True)
class Photo:
    pixels: Pixels
    """A square with the subject centred like a fitted sketch."""
    corner: tuple[float, float]
    """The square's top left corner, in the original's pixels."""
    side: float
    original_size: tuple[int, int]
    frame: tuple[float, ...] = ()
    """Left, top, right and bottom of a scene. Where they cut the subject off, its outline is not to be drawn."""

    def overlay(self, sketch: Sketch) -> Sketch:
        """Moves a sketch from the unit square to the original's own coordinates.

        Points beyond the photo's edge are clipped to just inside it, so that their lines stay visible.
        """
        moved = sketch.transformed(self.side, self.corner, self.original_size)
        rim = min(PEN_WIDTH / 2 * self.side, min(moved.size) / 4)
        strokes = [part for stroke in moved.strokes for part in self._off_the_frame(stroke)] or moved.strokes
        return Sketch(tuple(s.clip(rim, np.array(moved.size, np.float32) - rim) for s in strokes), moved.size)

    def _off_the_frame(self, stroke: Floats) -> list[Floats]:
        if not self.frame:
            return [stroke]
        near = abs(np.tile(stroke, 2) - self.frame) < FRAME_WIDTH * self.side
        parts = np.split(stroke, np.flatnonzero((near[1:] & near[:-1]).any(1)) + 1)
        return parts if len(parts) == 1 else [p for p in parts if stroke_length(p) > 2 * FRAME_WIDTH * self.side]


class _Separated(NamedTuple):
    pixels: Pixels
    """The subject on a background of one colour, without any bars around the photo."""
    colour: np.ndarray
    mask: Pixels | None
    """None where the background was plain."""
    corner: tuple[int, int] = (0, 0)
    is_from_a_scene: bool = False


def read_photo(
    source: PhotoSource,
    preprocessing: Preprocessing,
    mask: PhotoSource | None = None,
    pick: Pick = NO_PICK,
    find_subject: FindSubject | None = None,
) -> Photo:
    """Finds the subject of a photo, flattens the background, and crops a square centred on the subject.

    `mask` is an image, NO_MASK for the whole scene, or AUTO_MASK to search whatever is not on white.
    """
    with opened(source, max(SEARCH_SIDE, 2 * preprocessing.image_size)) as picture:
        pixels, colour, found, (x, y), is_from_a_scene = _separated(picture, mask, pick, find_subject)
        left, top, width, height = background.object_box(pixels, colour)
    side = round(max(width, height) / (1 - 2 * preprocessing.margin))
    left, top = left - (side - width) // 2, top - (side - height) // 2
    square = Image.new("RGB", (side, side), tuple(int(channel) for channel in colour))
    square.paste(Image.fromarray(pixels), (-left, -top))
    square = square.resize((preprocessing.image_size,) * 2, Image.Resampling.BICUBIC)
    corner = (x + left) * picture.step, (y + top) * picture.step
    frame = _cutting_edges(found, (x, y), picture.step) if is_from_a_scene and found is not None else ()
    return Photo(np.asarray(square), corner, side * picture.step, picture.size, frame)


def subject_mask(source: PhotoSource, pick: Pick, find_subject: FindSubject) -> Pixels:
    """Returns the mask of what `read_photo` keeps, shaped like the upright photo, with no side over SEARCH_SIDE."""
    with opened(source, SEARCH_SIDE) as picture:
        pixels, colour, found, (x, y), _ = _separated(picture, None, pick, find_subject)
        background.object_box(pixels, colour)  # raises if there is nothing
    mask = np.zeros(picture.image.size[::-1], np.uint8)
    mask[y : y + len(pixels), x : x + pixels.shape[1]] = (
        background.foreground(pixels, colour) if found is None else found
    )
    return mask


def _cutting_edges(mask: Pixels, corner: tuple[int, int], step: int) -> tuple[float, ...]:
    """Returns the left, top, right and bottom of a photo, with infinity for each that does not cut the subject off."""
    places = step * np.concatenate([corner, np.add(corner, mask.shape[::-1])])
    return tuple(np.where(background.edge_coverage(mask) > MIN_CUT, places, np.inf).tolist())


def _separated(picture: Picture, mask: PhotoSource | None, pick: Pick, find_subject: FindSubject | None) -> _Separated:
    keyword = mask if isinstance(mask, str) and mask in (AUTO_MASK, NO_MASK) else None
    if pick and mask is not None and keyword != AUTO_MASK:
        raise ValueError("give it a mask, or a box or a point, but not both")
    alpha = masks.alpha_of(picture) if mask is None or keyword else masks.read_mask(mask, picture)
    if alpha is not None and not pick:
        cut_out = background.cut_out(np.asarray(picture.image.convert("RGB")), alpha)
        return _Separated(*cut_out, alpha, is_from_a_scene=mask is not None and not keyword)
    rows, columns = inside_bars(pixels := np.asarray(picture.on_white()))
    pixels, corner = pixels[rows, columns], (columns.start, rows.start)
    plain = None if pick or keyword == NO_MASK else _on_plain_background(pixels, only_white=keyword == AUTO_MASK)
    if plain and (background.foreground(*plain).any() or background.is_blank(pixels)):
        return _Separated(*plain, None, corner)
    found = np.full(pixels.shape[:2], 255, np.uint8)
    if keyword != NO_MASK and not plain and find_subject:
        low, high = picture.step * np.array([corner, (columns.stop, rows.stop)])
        found = find_subject(pixels, pick.within(low, high))
    return _Separated(*background.cut_out(pixels, found), found, corner, is_from_a_scene=True)


def _on_plain_background(pixels: Pixels, *, only_white: bool) -> background.WithBackground | None:
    """Returns the photo with its background made flat, or None if that is not plain."""
    if background.is_white(pixels):
        flat = without_shadows(pixels, background.WHITE), background.WHITE
        return None if (background.foreground(*flat) > 0).mean() > MAX_OBJECT else flat
    if only_white or not (evened := background.evened(pixels)):
        return None
    pixels, colour = evened
    flat = background.without_grain(without_shadows(pixels, colour), colour), colour
    return None if background.is_scenery(background.foreground(*flat)) else flat
