"""What `pack` reads: photo folders, Quick, Draw! ndjson, SVGs, scans, lists of pairs, and QMUL's layout."""

import csv
import gzip
import io
import json
import pickle
import posixpath
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from photo2strokes.data_shards import storage
from photo2strokes.data_shards.errors import InputError
from photo2strokes.data_shards.photo import PHOTO_SUFFIXES
from photo2strokes.data_shards.scans import read_scan
from photo2strokes.data_shards.sketch import Sketch
from photo2strokes.data_shards.svg import parse_svg

_NDJSON_SUFFIXES = (".ndjson", ".ndjson.gz")
SKETCH_SUFFIXES = (*_NDJSON_SUFFIXES, ".svg", *PHOTO_SUFFIXES)


@dataclass(frozen=True, slots=True)
class PhotoFile:
    name: str
    url: str
    split: str | None = None
    """Set where the data brings its own split."""


@dataclass(frozen=True)
class NamedSketch:
    name: str
    sketch: Sketch
    photo: str | None = None
    """The name of the photo that it shows, where that is known."""


SketchEntry = NamedSketch | InputError | Callable[[], NamedSketch | InputError]
"""An error stands in for a drawing that could not be read, so that the rest go on. A function reads one, anywhere."""


@dataclass(frozen=True)
class Source:
    photos: Sequence[PhotoFile]
    sketches: Iterable[SketchEntry]
    pairs: Mapping[str, str] = field(default_factory=dict)
    """Sketch name, `composed` → photo name."""
    pairs_url: str = ""


def from_files(photos: str | None, sketches: Sequence[str], pairs: str | None = None) -> Source:
    photo_files = [PhotoFile(*item) for item in storage.find(photos, PHOTO_SUFFIXES).items()] if photos else []
    entries = _entries(sketches, storage.absolute(photos) if photos else None)
    return Source(photo_files, entries, _read_pairs(pairs, photo_files) if pairs else {}, pairs or "")


def read_sketches(urls: Sequence[str]) -> Iterator[NamedSketch | InputError]:
    return map(read_entry, _entries(urls, None))


def read_entry(entry: SketchEntry) -> NamedSketch | InputError:
    return entry() if callable(entry) else entry


def _entries(urls: Sequence[str], photo_folder: str | None) -> Iterator[SketchEntry]:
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

    return chain.from_iterable(
        _ndjson_entries(name, url) if url.lower().endswith(_NDJSON_SUFFIXES) else [partial(_read_one, name, url)]
        for name, url in files
        if not (url.lower().endswith(PHOTO_SUFFIXES) and is_no_scan(url))
    )


def _read_one(name: str, url: str) -> NamedSketch | InputError:
    try:
        with storage.blame(url, ValueError):
            sketch = parse_svg(storage.read(url)) if url.lower().endswith(".svg") else read_scan(url)
    except InputError as error:
        return error
    return NamedSketch(posixpath.splitext(name)[0], sketch)


def _ndjson_entries(name: str, url: str) -> Iterator[SketchEntry]:
    stem, opener = posixpath.basename(name).partition(".")[0], gzip.open if url.lower().endswith(".gz") else open
    with (
        storage.on_disk(url) as path,
        storage.blame(url, UnicodeError, EOFError, zlib.error),
        opener(path, "rt", encoding="utf-8-sig") as lines,
    ):
        number = 0
        for number, line in ((number, line) for number, line in enumerate(lines, 1) if line.strip()):
            yield partial(_read_row, line, f"{stem}-{number}", f"{url}, line {number}")
    if not number:
        yield InputError(f"{url}: the file is empty")


def _read_row(line: str, default_name: str, place: str) -> NamedSketch | InputError:
    try:
        return _parse_row(line, default_name)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        return InputError(f"{place}: not a Quick, Draw! row: {error}")


def _parse_row(line: str, default_name: str) -> NamedSketch:
    row = json.loads(line)
    if not isinstance(row, dict) or "drawing" not in row:
        raise ValueError('it has no "drawing"')
    if any(len(stroke) not in (2, 3) or len(stroke[0]) != len(stroke[1]) for stroke in row["drawing"]):
        raise ValueError("a stroke is not a list of x and an equally long list of y")
    strokes = (np.array(stroke[:2], float).T for stroke in row["drawing"])  # raw rows add a list of times
    return NamedSketch(str(row.get("key_id", default_name)), Sketch.from_strokes(strokes))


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


def composed(text: str) -> str:
    """macOS stores an accent apart from its letter in a file's name, and a spreadsheet does not."""
    return unicodedata.normalize("NFC", text)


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
    for key, rows in _unpickle_table(url).items():
        try:
            split, name = str(key).strip("/").split("/")
            photo = name.rpartition("_")[0]
            if split not in ("train", "test") or photo not in files:
                raise ValueError("the key is not /train/PHOTO_N or /test/PHOTO_N for a file in photo/")
            strokes = np.split(rows[:, :2], np.flatnonzero(rows[:, 2]) + 1)
            sketches.append(NamedSketch(name, Sketch.from_strokes(strokes), photo))
            splits[photo] = split
        except (ValueError, TypeError, IndexError) as error:
            sketches.append(InputError(f"{url}, {key}: {error}"))
    return Source([PhotoFile(name, file, splits.get(name, "train")) for name, file in files.items()], sketches)


class _ArraysOnly(pickle.Unpickler):
    """Any other class in a pickle could run code."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if f"{module}.{name}" not in (
            "numpy.ndarray",
            "numpy.dtype",
            "numpy._core.multiarray._reconstruct",
            "numpy._core.numeric._frombuffer",
        ):
            raise pickle.UnpicklingError(f"it holds {module}.{name}, and only arrays are read")
        return super().find_class(module, name)


def _unpickle_table(url: str) -> dict[str, np.ndarray]:
    with storage.blame(url, pickle.UnpicklingError, EOFError, ValueError):
        table = _ArraysOnly(io.BytesIO(storage.read(url))).load()
    if not isinstance(table, dict):
        raise InputError(f"{url}: not a table of sketches")
    return table
