"""Finds the subject of a cluttered photo, with pretrained networks."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from photo2strokes.data_shards.photos.pick import Pick
    from photo2strokes.data_shards.raster import Pixels


def find_subject(pixels: "Pixels", pick: "Pick") -> "Pixels":
    """Returns the subject's mask. Torch and the networks are loaded on first use: plain backgrounds need neither."""
    from photo2strokes.model.masks.finder import shared_finder

    return shared_finder()(pixels, pick)
