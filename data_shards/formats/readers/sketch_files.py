"""Finds sketch files, and reads each with the reader of its format."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, starmap

from photo2strokes.common import storage
from photo2strokes.common.errors import CutOffError, InputError, result_or_error
from photo2strokes.common.input_files import InputFiles
from photo2strokes.data_shards.formats.readers import ndjson, qmul, sketch_rnn
from photo2strokes.data_shards.formats.readers.entries import MAX_TEXT_BYTES, NamedSketch, SketchEntry
from photo2strokes.data_shards.formats.readers.scans import read_scan
from photo2strokes.data_shards.photos.images import PHOTO_SUFFIXES

_COLLECTION_READERS: dict[str, Callable[[str, str], Iterator[SketchEntry]]] = {
    ".ndjson": ndjson.entries,
    ".ndjson.gz": ndjson.entries,
    ".jsonl": ndjson.entries,
    ".jsonl.gz": ndjson.entries,
    ".npz": sketch_rnn.entries,
    "_coordinate": qmul.entries,
}
SVG_SUFFIXES = (".svg", ".svgz")
SKETCH_SUFFIXES = (*_COLLECTION_READERS, *SVG_SUFFIXES, *PHOTO_SUFFIXES)


class BrokenFileError(CutOffError):
    """A collection that is empty, cannot be opened, or breaks off while it is unpacked."""


def read_sketches(urls: Sequence[str]) -> Iterator[NamedSketch | InputError]:
    files = find_sketches(inputs := InputFiles(), urls)
    return chain(inputs.unreadable, map(read_entry, entries_of(files)))


def entries_of(files: Iterable[tuple[str, str]]) -> Iterator[SketchEntry]:
    """Yields the sketch entries of files, which are given as (name, URL)."""
    return chain.from_iterable(starmap(_entries_of, files))


def read_entry(entry: SketchEntry) -> NamedSketch | InputError:
    return entry() if callable(entry) else entry


def find_sketches(inputs: InputFiles, urls: Sequence[str]) -> list[tuple[str, str]]:
    """Returns each sketch file's (name, URL). Images that `inputs` already holds are photos or masks, not scans."""
    earlier = frozenset(inputs.urls)
    resolved = cache(lambda: set(map(storage.absolute, earlier)))
    files = [item for url in urls for item in inputs.find(url, SKETCH_SUFFIXES).items()]
    for _, url in files:
        if not url.lower().endswith(SKETCH_SUFFIXES):
            raise InputError(f"{url}: sketches are read from {', '.join(SKETCH_SUFFIXES)} files")
    svgs = {posixpath.splitext(url)[0] for _, url in files if url.lower().endswith(SVG_SUFFIXES)}
    sketches = []
    for name, url in files:
        is_image = url.lower().endswith(PHOTO_SUFFIXES)
        if is_image and storage.absolute(url) in resolved():
            continue
        if is_image and posixpath.splitext(url)[0] in svgs:
            inputs.pass_over(url, "a preview of the SVG beside it")
        else:
            sketches.append((name, url))
    return sketches


def _entries_of(name: str, url: str) -> Iterator[SketchEntry]:
    reader = next((reader for suffix, reader in _COLLECTION_READERS.items() if url.lower().endswith(suffix)), None)
    if reader is None:
        yield partial(result_or_error, _read_one, name, url)
        return
    entry = None
    try:
        for entry in reader(posixpath.basename(name).partition(".")[0], url):
            yield entry
    except InputError as error:
        yield BrokenFileError(str(error))
    else:
        if entry is None:
            yield BrokenFileError(f"{url}: the file is empty")


def _read_one(name: str, url: str) -> NamedSketch:
    with storage.as_input_error(url, ValueError):
        if url.lower().endswith(SVG_SUFFIXES):
            from photo2strokes.data_shards.formats.readers.svg.parse import parse_svg  # slow to import

            sketch = parse_svg(storage.read(url, MAX_TEXT_BYTES))
        else:
            sketch = read_scan(url)
    return NamedSketch(posixpath.splitext(name)[0], sketch, is_file=True, url=url)
