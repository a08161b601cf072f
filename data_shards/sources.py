"""What `pack` reads: folders of photos and of sketches, lists of pairs, and QMUL's layout."""

import csv
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, starmap

from photo2strokes.data_shards import storage
from photo2strokes.data_shards.errors import InputError
from photo2strokes.data_shards.images import PHOTO_SUFFIXES
from photo2strokes.data_shards.photo_files import PhotoFile, find_photos
from photo2strokes.data_shards.readers import ndjson, qmul, sketch_rnn
from photo2strokes.data_shards.readers.entries import MAX_TEXT_BYTES, NamedSketch, SketchEntry
from photo2strokes.data_shards.readers.scans import read_scan
from photo2strokes.data_shards.readers.svg import parse_svg
from photo2strokes.data_shards.storage import composed

_READERS_OF_MANY: dict[str, Callable[[str, str], Iterator[SketchEntry]]] = {
    ".ndjson": ndjson.entries,
    ".ndjson.gz": ndjson.entries,
    ".npz": sketch_rnn.entries,
    "_coordinate": qmul.entries,
}
SKETCH_SUFFIXES = (*_READERS_OF_MANY, ".svg", *PHOTO_SUFFIXES)


@dataclass(frozen=True)
class Source:
    photos: Sequence[PhotoFile]
    sketches: Iterable[SketchEntry]
    pairs: Mapping[str, str] = field(default_factory=dict)
    """Sketch name, `composed` → photo name."""
    pairs_url: str = ""
    sketch_files: int = 1


class BrokenFileError(InputError):
    """A file of many sketches could not be read to its end, so it is not known how many were lost."""


def from_files(
    photos: str | None, sketches: Sequence[str], pairs: str | None = None, masks: str | None = None
) -> Source:
    photo_files = find_photos([photos], masks) if photos else []
    files = _sketch_files(sketches, storage.absolute(photos) if photos else None)
    links = _read_pairs(pairs, photo_files) if pairs else {}
    return Source(photo_files, chain.from_iterable(starmap(_entries_of, files)), links, pairs or "", len(files))


def read_sketches(urls: Sequence[str]) -> Iterator[NamedSketch | InputError]:
    return map(read_entry, from_files(None, urls).sketches)


def read_entry(entry: SketchEntry) -> NamedSketch | InputError:
    return entry() if callable(entry) else entry


def _sketch_files(urls: Sequence[str], photo_folder: str | None) -> list[tuple[str, str]]:
    files = [item for url in urls for item in storage.find(url, SKETCH_SUFFIXES).items()]
    for _, url in files:
        if not url.lower().endswith(SKETCH_SUFFIXES):
            raise InputError(f"{url}: sketches are read from {', '.join(SKETCH_SUFFIXES)} files")
    svgs = {posixpath.splitext(url)[0] for _, url in files if url.lower().endswith(".svg")}

    def is_no_scan(image: str) -> bool:
        """It is an SVG's preview, or one of the photos."""
        folder, name = posixpath.split(image)
        is_photo = photo_folder and f"{storage.absolute(folder)}/{name}/".startswith(f"{photo_folder}/")
        return bool(is_photo) or posixpath.splitext(image)[0] in svgs

    return [(name, url) for name, url in files if not (url.lower().endswith(PHOTO_SUFFIXES) and is_no_scan(url))]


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
            sketch = parse_svg(storage.read(url, MAX_TEXT_BYTES)) if url.lower().endswith(".svg") else read_scan(url)
    except InputError as error:
        return error
    return NamedSketch(posixpath.splitext(name)[0], sketch, is_file=True)


def _read_pairs(url: str, photos: Sequence[PhotoFile]) -> dict[str, str]:
    names = {composed(photo.name): photo.name for photo in photos}
    with storage.blame(url, UnicodeError, csv.Error):
        lines = composed(storage.read(url).decode("utf-8-sig")).splitlines()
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
    tables = storage.find(folder, ("_coordinate",))
    if len(tables) > 1:
        raise InputError(f"{folder}: holds several sets ({', '.join(tables)}); name the folder of one")
    (url,) = tables.values()
    photo_folder = storage.join(posixpath.dirname(url), "photo")
    files = {posixpath.splitext(n)[0]: u for n, u in storage.find(photo_folder, PHOTO_SUFFIXES).items()}
    splits: dict[str, str] = {}
    sketches: list[NamedSketch | InputError] = []
    for entry in qmul.entries("", url):
        if isinstance(entry, InputError):
            sketches.append(entry)
            continue
        split, _, name = entry.name.partition("/")
        if split in ("train", "test") and (photo := name.rpartition("_")[0]) in files:
            sketches.append(NamedSketch(name, entry.sketch, photo))
            splits[photo] = split
        else:
            sketches.append(InputError(f"{url}, {entry.name}: not train/PHOTO_N or test/PHOTO_N for a file in photo/"))
    return Source([PhotoFile(name, file, splits.get(name, "train")) for name, file in files.items()], sketches)
