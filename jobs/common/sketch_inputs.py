"""Finds and reads the input sketches of `convert` and `imagine`."""

import argparse
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from photo2strokes.common import provenance
from photo2strokes.common.errors import InputError
from photo2strokes.common.input_files import InputFiles
from photo2strokes.common.provenance import Output
from photo2strokes.jobs.common.outputs import Destination, file_stem

if TYPE_CHECKING:
    from photo2strokes.data_shards.formats.readers.entries import NamedSketch

HELP = "SVGs, Quick, Draw! ndjson, sketch-rnn .npz, QMUL's coordinate files, scans, or folders of them"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sketches", metavar="SKETCH", nargs="+", help=HELP)


def find(options: argparse.Namespace) -> tuple[InputFiles, list[tuple[str, str]], list[str]]:
    """Returns the inputs, each sketch file's name and URL, and the files' stems."""
    from photo2strokes.data_shards.formats.readers import sketch_files

    files = sketch_files.find_sketches(inputs := InputFiles(options.out), options.sketches)
    return inputs, files, [posixpath.splitext(name)[0] for name, _ in files]


def read(
    files: Iterable[tuple[str, str]], destination: Destination, *, split: bool = False
) -> Iterator[tuple[Output, "NamedSketch"]]:
    """Yields each sketch as it is read, with its output. Those that cannot be read or written are skipped.

    With `split`, each is taken for a page, and its drawings are numbered.
    """
    from photo2strokes.data_shards.formats.readers import sketch_files
    from photo2strokes.data_shards.sketches.pages import drawings_on

    def readable() -> Iterator["NamedSketch"]:
        for item in map(sketch_files.read_entry, sketch_files.entries_of(files)):
            if isinstance(item, InputError):
                destination.skipped.append(item)
            elif split:
                for number, sketch in enumerate(drawings_on(item.sketch), 1):
                    yield replace(item, name=f"{item.name}-{number}", sketch=sketch)
            else:
                yield item

    items = readable()
    if destination.holds_one:
        first = list(islice(items, 1))
        destination.check_count(len(first) + sum(1 for _ in items))
        items = iter(first)
    for item in items:
        output = destination.output(file_stem(item), item.url)
        if output.source and not item.is_file:
            output.source_hash = provenance.hash_of(item.sketch.rows().tobytes())
        if destination.claim(output):
            yield output, item
