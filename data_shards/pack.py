"""Turns a source of photos and sketches into a data set of shards."""

import marshal
import os
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from itertools import product

from tqdm import tqdm

from photo2strokes.data_shards import shards, storage
from photo2strokes.data_shards.edges import vectorise_edges
from photo2strokes.data_shards.errors import InputError
from photo2strokes.data_shards.manifest import FORMAT, KINDS, SPLITS, Kind, Manifest, Shard
from photo2strokes.data_shards.photo import read_photo
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.shards import Record
from photo2strokes.data_shards.sketch import Sketch
from photo2strokes.data_shards.sources import PhotoFile, Source

MAX_FAILED_SHARE = 0.05
MIN_VALIDATION = 2  # the validation score compares each drawing with another photo's edges
SHARD_RECORDS = 2048
SHARD_PIXEL_BYTES = 48 * 2**20  # decoded, so it bounds the shard's file and a reader's memory alike


@dataclass(frozen=True)
class Shares:
    """How much is held out. `test` applies only where the data brings no split of its own."""

    validation: float = 0.1
    test: float = 0.1

    def __post_init__(self) -> None:
        if not (self.validation > 0 and self.test >= 0 and self.validation + self.test < 1):
            raise InputError("--validation must be above 0, --test at least 0, and their sum below 1")

    def split_of(self, key: str, given: str | None) -> str:
        """By the content's hash, so that a sample keeps its split when others are added."""
        position = int(key, 16) / 16 ** len(key)
        if given == "test" or (given is None and position >= 1 - self.test):
            return "test"
        return "validation" if position < self.validation else "train"


@dataclass
class PackReport:
    skipped: list[str] = field(default_factory=list)
    duplicates: int = 0
    points_read: int = 0
    points_kept: int = 0
    ink_read: float = 0.0
    ink_kept: float = 0.0
    coarsened: int = 0
    """Sketches that needed more than the usual tolerance to fit."""


def pack(
    source: Source,
    out: str,
    preprocessing: Preprocessing,
    shares: Shares,
    *,
    overwrite: bool = False,
    shard_records: int = SHARD_RECORDS,
) -> tuple[Manifest, PackReport]:
    """The manifest is written last: until then `out` holds the set that it held before, or none."""
    old_shards: tuple[Shard, ...] = ()
    if storage.exists(storage.join(out, FORMAT.file)):
        if not overwrite:
            raise InputError(f"{out} already holds a {FORMAT.file}; pass --overwrite to replace that set")
        old_shards = Manifest.read(out).shards
    with tempfile.TemporaryDirectory() as scratch, closing(sqlite3.connect(f"{scratch}/spool")) as database:
        spool = _Spool(database, preprocessing, shares)
        spool.add_photos(source.photos)
        spool.add_sketches(source)
        manifest = Manifest(out, preprocessing, tuple(spool.write_shards(out, shard_records)))
    manifest.write()
    for shard in set(old_shards) - set(manifest.shards):
        storage.remove(storage.join(out, shard.file))
    return manifest, spool.report


class _Spool:
    """Records wait on disk to be written in the order of their hashes, which shuffles them in flat memory."""

    def __init__(self, database: sqlite3.Connection, preprocessing: Preprocessing, shares: Shares) -> None:
        self.database, self.preprocessing, self.shares = database, preprocessing, shares
        self.report = PackReport()
        self.photo_keys: dict[str, str] = {}
        database.execute("CREATE TABLE records (kind, key, split, record, PRIMARY KEY (kind, key))")

    def add_photos(self, files: Sequence[PhotoFile]) -> None:
        at_once = 256
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            groups = (files[start : start + at_once] for start in range(0, len(files), at_once))
            records = (record for group in groups for record in pool.map(self._photo_record, group))
            for file, record in zip(tqdm(files, "photos", leave=False, disable=None), records, strict=True):
                if isinstance(record, InputError):
                    self.report.skipped.append(str(record))
                    continue
                self.photo_keys[file.name] = key = record["__key__"]
                self._add("photos", self.shares.split_of(key, file.split), record)
        self._check_failures("photos", self.report.skipped, len(files))
        self._top_up_validation("photos")

    def add_sketches(self, source: Source) -> None:
        failures, total = [], 0
        for item in tqdm(source.sketches, "sketches", leave=False, disable=None):
            total += 1
            if isinstance(item, InputError):
                failures.append(str(item))
            elif item.photo is not None and item.photo not in self.photo_keys:
                failures.append(f"sketch {item.name}: its photo {item.photo} was skipped")
            else:
                self._add_sketch(item.sketch, self.photo_keys.get(item.photo or ""))
        self._check_failures("sketches", failures, total)
        self.report.skipped += failures
        if not source.photos:
            self._top_up_validation("sketches")
        if not self._count("train", "sketches"):
            raise InputError(f"none of the {total} sketches is left for training")

    def write_shards(self, out: str, shard_records: int) -> Iterator[Shard]:
        photos_per_shard = min(shard_records, SHARD_PIXEL_BYTES // (3 * self.preprocessing.image_size**2))
        for split, kind in product(SPLITS, KINDS):
            count = self._count(split, kind)
            parts = -(-count // (photos_per_shard if kind == "photos" else shard_records))
            query = "SELECT record FROM records WHERE split = ? AND kind = ? ORDER BY key"
            cursor = self.database.execute(query, (split, kind))
            for index in range(parts):
                rows = cursor.fetchmany(count * (index + 1) // parts - count * index // parts)
                yield shards.write_shard(out, split, kind, index, (marshal.loads(row) for (row,) in rows))

    def _photo_record(self, file: PhotoFile) -> Record | InputError:
        try:
            pixels = read_photo(file.url, self.preprocessing).pixels
        except InputError as error:
            return error
        edges = vectorise_edges(pixels, self.preprocessing)
        if not edges.strokes:
            return InputError(f"{file.url}: no edges were found in it")
        return shards.photo_record(file.name, pixels, edges)

    def _add_sketch(self, sketch: Sketch, photo_key: str | None) -> None:
        fitted = sketch.fitted(self.preprocessing.margin)
        kept = fitted.simplified(self.preprocessing.tolerance, fitted.point_count)
        if kept.point_count > self.preprocessing.max_points:
            kept = sketch.prepared(self.preprocessing)
            self.report.coarsened += 1
        self.report.points_read += fitted.point_count
        self.report.points_kept += kept.point_count
        self.report.ink_read += fitted.ink_length
        self.report.ink_kept += kept.ink_length
        record = shards.sketch_record(kept)
        if photo_key is None:
            self._add("sketches", self.shares.split_of(record["__key__"], None), record)
            return
        query = "SELECT split FROM records WHERE kind = 'photos' AND key = ?"
        (split,) = self.database.execute(query, (photo_key,)).fetchone()
        if self._add("sketches", split, record):
            self._add("links", split, shards.link_record(record["__key__"], photo_key))

    def _add(self, kind: Kind, split: str, record: Record) -> bool:
        row = (kind, record["__key__"], split, marshal.dumps(record))
        is_new = self.database.execute("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?)", row).rowcount == 1
        self.report.duplicates += not is_new
        return is_new

    def _count(self, split: str, kind: Kind) -> int:
        query = "SELECT count(*) FROM records WHERE split = ? AND kind = ?"
        return int(self.database.execute(query, (split, kind)).fetchone()[0])

    def _top_up_validation(self, kind: Kind) -> None:
        """A hash can leave a small set with too little to validate on."""
        validation, train = self._count("validation", kind), self._count("train", kind)
        missing = max(0, MIN_VALIDATION - validation)
        if train <= missing and (self.photo_keys or kind == "sketches"):
            raise InputError(
                f"too few {kind}: {train} for training and {validation} for validation, "
                f"where 1 and {MIN_VALIDATION} are needed"
            )
        self.database.execute(
            "UPDATE records SET split = 'validation' WHERE rowid IN "
            "(SELECT rowid FROM records WHERE kind = ? AND split = 'train' ORDER BY key LIMIT ?)",
            (kind, missing),
        )

    @staticmethod
    def _check_failures(kind: Kind, failures: list[str], total: int) -> None:
        if len(failures) > MAX_FAILED_SHARE * total:
            raise InputError(
                f"{len(failures)} of {total} {kind} cannot be used, which is over "
                f"{MAX_FAILED_SHARE:.0%}. The first: {failures[0]}"
            )
