"""What `pack` reads: folders of photos and of sketches, lists of pairs, and QMUL's layout."""

import csv
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.common.input_files import InputFiles
from photo2strokes.common.storage import composed
from photo2strokes.data_shards.formats.readers import qmul
from photo2strokes.data_shards.formats.readers.entries import NamedSketch, SketchEntry
from photo2strokes.data_shards.formats.readers.sketch_files import entries_of, find_sketches
from photo2strokes.data_shards.photos.images import PHOTO_SUFFIXES
from photo2strokes.data_shards.photos.photo import FindSubject
from photo2strokes.data_shards.photos.photo_files import PhotoFile, find_photos
from photo2strokes.data_shards.photos.pick import NO_PICK, Pick


@dataclass(frozen=True)
class Source:
    photos: Sequence[PhotoFile]
    sketches: Iterable[SketchEntry]
    pairs: Mapping[str, str] = field(default_factory=dict)
    """Maps a sketch's NFC-normalised name to its photo's name."""
    pairs_url: str = ""
    sketch_files: int = 1
    inputs: InputFiles = field(default_factory=InputFiles)
    pick: Pick = NO_PICK
    find_subject: FindSubject | None = None
    """Without it, a cluttered photo is packed as a whole scene."""


def from_files(
    photos: str | None, sketches: Sequence[str], pairs: str | None = None, masks: str | None = None
) -> Source:
    inputs = InputFiles()
    photo_files = find_photos(inputs, [photos], masks) if photos else []
    files = find_sketches(inputs, sketches)
    links = _read_pairs(inputs.find(pairs, (".csv",)).popitem()[1], photo_files) if pairs else {}
    return Source(photo_files, entries_of(files), links, pairs or "", len(files), inputs)


def _read_pairs(url: str, photos: Sequence[PhotoFile]) -> dict[str, str]:
    names = {composed(photo.name): photo.name for photo in photos}
    with storage.as_input_error(url, csv.Error):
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
    """Reads ChairV2 or ShoeV2 as distributed: a `photo/` folder and one pickled `*_Coordinate` table."""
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
