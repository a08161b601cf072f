"""Finds the subject of a cluttered photo, with pretrained networks."""

from typing import TYPE_CHECKING

from photo2strokes.common.errors import OutageError

if TYPE_CHECKING:
    from photo2strokes.data_shards.photos.pick import Pick
    from photo2strokes.data_shards.raster import Pixels


def find_subject(pixels: "Pixels", pick: "Pick") -> "Pixels":
    """Returns the subject's mask. Torch and the networks are loaded on first use: plain backgrounds need neither."""
    from photo2strokes.model.masks.finder import shared_finder

    try:
        return shared_finder()(pixels, pick)
    except (OSError, RuntimeError) as error:  # or the photo would be skipped as damaged
        raise OutageError(f"the networks that find a photo's subject failed: {error}") from error
