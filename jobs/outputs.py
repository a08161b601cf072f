"""Where a command's drawings and pictures go, under names that overwrite neither each other nor an input."""

import argparse
import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from photo2strokes.data_shards.errors import InputError

if TYPE_CHECKING:
    from photo2strokes.data_shards.readers.entries import NamedSketch
    from photo2strokes.data_shards.sketch import Sketch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", metavar="PATH", required=True, help="an .svg, .png, .gif, .ndjson or .npz file, or a folder")
    add("--format", choices=("svg", "png", "gif", "ndjson", "npz"), help="of the files in a folder (default: svg)")
    add("--animated", action="store_true", help="an SVG that draws itself in a browser")
    add("--page", help="an SVG for a plotter: a3 to a6 or letter, perhaps with -landscape, or WIDTHxHEIGHT in mm")


class Drawings:
    """What `add_arguments` asked for. All is checked before the first drawing is made."""

    def __init__(self, options: argparse.Namespace) -> None:
        from photo2strokes.data_shards.writers import COLLECTIONS, DrawingFormat

        self.out, self.is_folder = options.out, is_folder(options.out)
        named = f"a.{options.format or 'svg'}" if self.is_folder else self.out
        self.format = DrawingFormat.of(named, animated=options.animated, page=options.page)
        if options.format and self.format.suffix != f".{options.format}":
            raise InputError(f"--format {options.format} does not fit --out {self.out}")
        self.is_collection = not self.is_folder and self.format.suffix in COLLECTIONS

    def write(
        self, stems: Sequence[str], keys: Sequence[str], inputs: Iterable[str], sketches: Iterable["Sketch | None"]
    ) -> None:
        """`stems` name files, and `keys` rows. None stands for a drawing that could not be made."""
        from photo2strokes.data_shards import storage

        if len(stems) > 1 and not (self.is_folder or self.is_collection):
            raise InputError(
                f"{self.out} holds one drawing, not {len(stems)}; name a folder, an .ndjson or an .npz file"
            )
        names = distinct_names(stems, self.format.suffix)
        targets = [storage.join(self.out, name) for name in names] if self.is_folder else [self.out]
        spare_inputs(targets, inputs)
        made = ((index, sketch) for index, sketch in enumerate(sketches) if sketch)
        if self.is_collection:
            storage.write(self.out, self.format.many([(keys[index], sketch.strokes) for index, sketch in made]))
            return
        for index, sketch in made:
            storage.write(targets[index], self.format.one(sketch.strokes, sketch.size, keys[index]))


def pictures(out: str, stems: Sequence[str], inputs: Iterable[str]) -> list[str]:
    """Where each PNG goes."""
    from photo2strokes.data_shards import storage

    if is_folder(out):
        targets = [storage.join(out, name) for name in distinct_names(stems, ".png")]
    elif out.lower().endswith(".png") and len(stems) == 1:
        targets = [out]
    else:
        raise InputError(f"--out {out}: name a folder, or a .png file for one picture ({len(stems)} were read)")
    spare_inputs(targets, inputs)
    return targets


def file_stem(item: "NamedSketch") -> str:
    """A name from inside a file is no path."""
    return item.name if item.is_file else re.sub(r"[^\w-]", "_", item.name)[:60] or "_"


def distinct_names(stems: Iterable[str], suffix: str) -> list[str]:
    """A repeated stem gets a number."""
    stems = list(stems)
    taken, last_numbers, names = set(map(_as_some_disks_see, stems)), dict[str, int](), []
    for stem in stems:
        name, seen = stem, _as_some_disks_see(stem)
        number = last_numbers[seen] = last_numbers.get(seen, 0) + 1
        while number > 1 and _as_some_disks_see(name) in taken:
            name, last_numbers[seen] = f"{stem}-{number}", number
            number += 1
        taken.add(_as_some_disks_see(name))
        names.append(name + suffix)
    return names


def is_folder(out: str) -> bool:
    from photo2strokes.data_shards import storage

    return out.endswith("/") or storage.is_folder(out) or not posixpath.splitext(out)[1]


def spare_inputs(targets: Iterable[str], inputs: Iterable[str]) -> None:
    from photo2strokes.data_shards.storage import absolute

    spared = {_as_some_disks_see(absolute(url)): url for url in inputs}
    for target in targets:
        if url := spared.get(_as_some_disks_see(absolute(target))):
            raise InputError(f"{url} is one of the inputs, and would be overwritten")


def _as_some_disks_see(name: str) -> str:
    """They tell apart neither case nor the two ways of writing an accent."""
    from photo2strokes.data_shards.storage import composed

    return composed(name).casefold()
