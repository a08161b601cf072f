"""What `pack` reads: folders of photos and of sketches, lists of pairs, and QMUL's layout."""

import csv
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, starmap

from photo2strokes.data_shards import storage
from photo2strokes.data_shards.errors import CutOffError, InputError
from photo2strokes.data_shards.images import PHOTO_SUFFIXES
from photo2strokes.data_shards.input_files import InputFiles
from photo2strokes.data_shards.photo_files import PhotoFile, find_photos
from photo2strokes.data_shards.readers import ndjson, qmul, sketch_rnn
from photo2strokes.data_shards.readers.entries import MAX_TEXT_BYTES, NamedSketch, SketchEntry
from photo2strokes.data_shards.readers.scans import read_scan
from photo2strokes.data_shards.storage import composed

_READERS_OF_MANY: dict[str, Callable[[str, str], Iterator[SketchEntry]]] = {
    ".ndjson": ndjson.entries,
    ".ndjson.gz": ndjson.entries,
    ".jsonl": ndjson.entries,
    ".jsonl.gz": ndjson.entries,
    ".npz": sketch_rnn.entries,
    "_coordinate": qmul.entries,
}
SVG_SUFFIXES = (".svg", ".svgz")
SKETCH_SUFFIXES = (*_READERS_OF_MANY, *SVG_SUFFIXES, *PHOTO_SUFFIXES)


@dataclass(frozen=True)
class Source:
    photos: Sequence[PhotoFile]
    sketches: Iterable[SketchEntry]
    pairs: Mapping[str, str] = field(default_factory=dict)
    """Sketch name, `composed` → photo name."""
    pairs_url: str = ""
    sketch_files: int = 1
    inputs: InputFiles = field(default_factory=InputFiles)


class BrokenFileError(CutOffError):
    """A collection that is empty, cannot be opened, or breaks off while it is unpacked."""


def from_files(
    photos: str | None, sketches: Sequence[str], pairs: str | None = None, masks: str | None = None
) -> Source:
    inputs = InputFiles()
    photo_files = find_photos(inputs, [photos], masks) if photos else []
    files = find_sketches(inputs, sketches)
    links = _read_pairs(inputs.find(pairs, (".csv",)).popitem()[1], photo_files) if pairs else {}
    return Source(photo_files, entries_of(files), links, pairs or "", len(files), inputs)


def read_sketches(urls: Sequence[str]) -> Iterator[NamedSketch | InputError]:
    source = from_files(None, urls)
    return chain(source.inputs.unreadable, map(read_entry, source.sketches))


def entries_of(files: Iterable[tuple[str, str]]) -> Iterator[SketchEntry]:
    """The sketches in files, each given by its name and URL."""
    return chain.from_iterable(starmap(_entries_of, files))


def read_entry(entry: SketchEntry) -> NamedSketch | InputError:
    return entry() if callable(entry) else entry


def find_sketches(inputs: InputFiles, urls: Sequence[str]) -> list[tuple[str, str]]:
    """Each sketch file's name and URL. An image that `inputs` holds already is a photo or a mask, and no scan."""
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
    reader = next((reader for suffix, reader in _READERS_OF_MANY.items() if url.lower().endswith(suffix)), None)
    if reader is None:
        yield partial(_read_one, name, url)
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


def _read_one(name: str, url: str) -> NamedSketch | InputError:
    try:
        with storage.blame(url, ValueError):
            if url.lower().endswith(SVG_SUFFIXES):
                from photo2strokes.data_shards.readers.svg import parse_svg  # its libraries take long to load

                sketch = parse_svg(storage.read(url, MAX_TEXT_BYTES))
            else:
                sketch = read_scan(url)
    except InputError as error:
        return error
    return NamedSketch(posixpath.splitext(name)[0], sketch, is_file=True, url=url)


def _read_pairs(url: str, photos: Sequence[PhotoFile]) -> dict[str, str]:
    names = {composed(photo.name): photo.name for photo in photos}
    with storage.blame(url, csv.Error):
        lines = composed(storage.read_text(url)).splitlines()
        table = csv.reader(
            lines, delimiter=csv.Sniffer().sniff("\n".join(lines).lstrip().partition("\n")[0], ",;\t").delimiter
        )
        rows = [(table.line_num, [cell.strip() for cell in row]) for row in table if "".join(row).strip()]
    header = [cell.lower() for cell in rows[0][1]] if len(rows) > 1 else []
    if not {"sketch", "photo"} <= set(header):
        raise InputError(f"{url}: expected a line that names the columns `sketch` and `photo`, and then the pairs")
    pairs: dict[str, str] = {}
    for number, row in rows[1:]:
        cells = dict(zip(header, row, strict=False))
        sketch, photo = cells.get("sketch", ""), cells.get("photo", "")
        if photo not in names:
            raise InputError(f"{url}, line {number}: there is no photo {photo!r} in the photo folder")
        if pairs.setdefault(sketch, names[photo]) != names[photo]:
            raise InputError(f"{url}, line {number}: sketch {sketch!r} already shows {pairs[sketch]!r}")
    return pairs


def from_qmul(folder: str) -> Source:
    """ChairV2 or ShoeV2 as distributed: `photo/`, and one pickled `*_Coordinate` table."""
    inputs = InputFiles()
    tables = inputs.find(folder, ("_coordinate",))
    if len(tables) > 1:
        raise InputError(f"{folder}: holds several sets ({', '.join(tables)}); name the folder of one")
    (url,) = tables.values()
    photo_folder = storage.join(posixpath.dirname(url), "photo")
    files: dict[str, str] = {}
    for name, file in inputs.find(photo_folder, PHOTO_SUFFIXES).items():
        if (first := files.setdefault(posixpath.splitext(name)[0], file)) != file:
            raise InputError(f"{first} and {file} have one name, so it is not known which of them was sketched")
    splits: dict[str, str] = {}
    sketches: list[NamedSketch | InputError] = []
    for entry in qmul.entries("", url):
        if isinstance(entry, InputError):
            sketches.append(entry)
            continue
        split, _, name = entry.name.partition("/")
        if split in ("train", "test") and (photo := name.rpartition("_")[0]) in files:
            sketches.append(NamedSketch(name, entry.sketch, photo, url=url))
            splits[photo] = split
        else:
            sketches.append(InputError(f"{url}, {entry.name}: not train/PHOTO_N or test/PHOTO_N for a file in photo/"))
    photos = [PhotoFile(name, file, splits.get(name, "train")) for name, file in files.items()]
    return Source(photos, sketches, inputs=inputs)
