"""The sketches that `convert` and `imagine` are given."""

import argparse
from typing import TYPE_CHECKING

from photo2strokes.data_shards.errors import InputError

if TYPE_CHECKING:
    from photo2strokes.data_shards.readers.entries import NamedSketch

HELP = "SVGs, Quick, Draw! ndjson, sketch-rnn .npz, QMUL's coordinate files, scans, or folders of them"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sketches", metavar="SKETCH", nargs="+", help=HELP)


def read(options: argparse.Namespace) -> tuple[list["NamedSketch"], list[str], list[str]]:
    """The sketches, all files that were found, and what could not be read."""
    from photo2strokes.data_shards import sources, storage

    items = list(sources.read_sketches(options.sketches))
    skipped = [str(item) for item in items if isinstance(item, InputError)]
    if len(skipped) == len(items):
        raise InputError(skipped[0])
    files = [file for url in options.sketches for file in storage.find(url, sources.SKETCH_SUFFIXES).values()]
    return [item for item in items if not isinstance(item, InputError)], files, skipped
