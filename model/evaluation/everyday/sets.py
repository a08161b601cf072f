"""Reads a benchmark: a folder of `photos/` with `sketches/` or `masks/`, or of splits that each hold those.

A sketch named STEM or STEM-n shows the photo STEM. If photos lie in subfolders, those are their classes.
"""

import posixpath
from collections import Counter, defaultdict
from dataclasses import dataclass

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.common.input_files import InputFiles
from photo2strokes.data_shards.photos.images import PHOTO_SUFFIXES

VALIDATION_PER_CLASS = 1  # more would leave the probe few sketches, as Sketchy's first photos have most of them


@dataclass(frozen=True)
class Example:
    photo: str
    label: str
    """Its class, or empty."""
    answers: list[str]
    """The pictures of its sketches, or its mask."""


def read_splits(url: str, split: str, answers: str) -> tuple[list[Example], list[Example]]:
    """Returns the examples to judge, and those that a judge may learn from.

    Without a `validation` folder, that split is cut from `train`: the first photo of each class, or all of it.
    """
    train = _read(storage.join(url, "train"), answers) if storage.is_folder(storage.join(url, "train")) else []
    if storage.is_folder(storage.join(url, split)):
        return _read(storage.join(url, split), answers), train
    if split == "test" and not train:
        return _read(url, answers), []
    if split == "test" or not train:
        raise InputError(f"{url}: it has no {split} split")
    seen, judged, rest = Counter[str](), list[Example](), list[Example]()
    for example in train:
        seen[example.label] += 1
        (rest if example.label and seen[example.label] > VALIDATION_PER_CLASS else judged).append(example)
    return judged, rest


def _read(url: str, answers: str) -> list[Example]:
    photos, found = (_by_stem(storage.join(url, folder)) for folder in ("photos", answers))
    of_photo = defaultdict[str, list[str]](list)
    for stem, file in found.items():
        of_photo[stem if stem in photos else stem.rpartition("-")[0]].append(file)
    examples = [Example(file, posixpath.dirname(stem), of_photo[stem]) for stem, file in photos.items()]
    if sum(bool(example.answers) for example in examples) < 2:
        raise InputError(f"{url}: fewer than two photos have a file of their name in {answers}/")
    return examples


def _by_stem(url: str) -> dict[str, str]:
    files = (inputs := InputFiles()).find(url, PHOTO_SUFFIXES)
    if inputs.unreadable:
        raise inputs.unreadable[0]
    return {posixpath.splitext(name)[0]: file for name, file in sorted(files.items())}
