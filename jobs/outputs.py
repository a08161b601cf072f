"""Names for the files that a command writes into a folder."""

import posixpath
from collections.abc import Iterable

from photo2strokes.data_shards.errors import InputError


def distinct_names(stems: Iterable[str], suffix: str) -> list[str]:
    """A repeated stem gets a number. Case is ignored, as some file systems ignore it."""
    stems = list(stems)
    reserved, taken, names = {stem.casefold() for stem in stems}, set(), []
    for stem in stems:
        name, number = stem, 1
        while name.casefold() in taken or (number > 1 and name.casefold() in reserved):
            number += 1
            name = f"{stem}-{number}"
        taken.add(name.casefold())
        names.append(name + suffix)
    return names


def is_folder(out: str) -> bool:
    from photo2strokes.data_shards import storage

    return out.endswith("/") or storage.is_folder(out) or not posixpath.splitext(out)[1]


def spare_inputs(targets: Iterable[str], inputs: Iterable[str]) -> None:
    from photo2strokes.data_shards.storage import absolute

    if overwritten := set(map(absolute, targets)) & set(map(absolute, inputs)):
        raise InputError(f"{min(overwritten)} is one of the inputs, and would be overwritten")
