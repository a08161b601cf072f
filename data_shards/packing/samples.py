"""Turns each photo or sketch into its record. This part of packing can run in any process or on any node."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Self

from photo2strokes.common.errors import InputError, result_or_error
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.formats.readers.entries import SketchEntry
from photo2strokes.data_shards.formats.readers.sketch_files import read_entry
from photo2strokes.data_shards.photos.edges import vectorise_edges
from photo2strokes.data_shards.photos.photo import FindSubject, read_photo
from photo2strokes.data_shards.photos.photo_files import PhotoFile
from photo2strokes.data_shards.photos.pick import Pick
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.shards import Record


@dataclass(frozen=True)
class SimplificationStats:
    points_read: int = 0
    points_kept: int = 0
    ink_read: float = 0.0
    ink_kept: float = 0.0
    coarsened: int = 0
    """How many sketches needed more than the default tolerance to fit in `max_points`."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class SketchSample:
    name: str
    url: str
    photo: str | None
    record: Record
    simplifying: SimplificationStats


def photo_samples(
    preprocessing: Preprocessing, files: Sequence[PhotoFile], pick: Pick, find_subject: FindSubject | None
) -> list[Record | InputError]:
    return [result_or_error(_photo_sample, preprocessing, file, pick, find_subject) for file in files]


def sketch_samples(preprocessing: Preprocessing, entries: Sequence[SketchEntry]) -> list[SketchSample | InputError]:
    return [_sketch_sample(preprocessing, entry) for entry in entries]


def _photo_sample(
    preprocessing: Preprocessing, file: PhotoFile, pick: Pick, find_subject: FindSubject | None
) -> Record:
    pixels = read_photo(file.url, preprocessing, file.mask, pick, find_subject).pixels
    edges = vectorise_edges(pixels, preprocessing)
    if not edges.strokes:
        raise InputError(f"{file.url}: no edges were found in it")
    return shards.photo_record(file.name, pixels, edges)


def _sketch_sample(preprocessing: Preprocessing, entry: SketchEntry) -> SketchSample | InputError:
    item = read_entry(entry)
    if isinstance(item, InputError):
        return item
    fitted = item.sketch.fitted(preprocessing.margin)
    kept = fitted.simplified(preprocessing.tolerance, fitted.point_count)
    if coarsened := kept.point_count > preprocessing.max_points:
        kept = item.sketch.prepared(preprocessing)
    cost = SimplificationStats(fitted.point_count, kept.point_count, fitted.ink_length, kept.ink_length, int(coarsened))
    return SketchSample(item.name, item.url, item.photo, shards.sketch_record(kept, fitted.finely_simplified()), cost)
