"""Finds photos, and each one's mask."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass

from photo2strokes.common import storage
from photo2strokes.common.input_files import InputFiles
from photo2strokes.data_shards.photos import AUTO_MASK, NO_MASK
from photo2strokes.data_shards.photos.images import PHOTO_SUFFIXES


@dataclass(frozen=True, slots=True)
class PhotoFile:
    name: str
    url: str
    split: str | None = None
    """The photo's split, if the data set defines one."""
    mask: str | None = None


def find_photos(inputs: InputFiles, urls: Iterable[str], masks: str | None = None) -> list[PhotoFile]:
    """Lists photos with their masks. `masks` is one file for all, or a folder with a.jpg.png or a.* for a.jpg."""
    found = [item for url in urls for item in inputs.find(url, PHOTO_SUFFIXES).items()]
    if masks is None or masks in (AUTO_MASK, NO_MASK):
        return [PhotoFile(*item, mask=masks) for item in found]
    named, is_folder = inputs.find(masks, PHOTO_SUFFIXES, with_outputs=True), storage.is_folder(masks)
    by_stem, are_masks = {_stem(name): url for name, url in named.items()}, set(map(storage.absolute, named.values()))

    def mask_of(name: str) -> str:
        """Returns the mask's URL. A missing mask is reported when it is read, and fails only its own photo."""
        return (
            by_stem.get(storage.composed(name))
            or named.get(name)
            or by_stem.get(_stem(name))
            or storage.join(masks, name)
        )

    photos = [item for item in found if storage.absolute(item[1]) not in are_masks] or found
    return [PhotoFile(name, url, mask=mask_of(name) if is_folder else masks) for name, url in photos]


def _stem(name: str) -> str:
    return storage.composed(posixpath.splitext(name)[0])
