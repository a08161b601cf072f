"""Turns a source of photos and sketches into a data set of shards."""

import marshal
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, product
from typing import Any, TypeVar

from tqdm import tqdm

from photo2strokes.common import storage
from photo2strokes.common.errors import CutOffError, InputError
from photo2strokes.common.processes import usable_cores
from photo2strokes.common.threads import in_threads
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.formats.readers.sketch_files import BrokenFileError
from photo2strokes.data_shards.manifest import FORMAT, KINDS, SPLITS, Kind, Manifest, Shard
from photo2strokes.data_shards.packing import samples
from photo2strokes.data_shards.packing.samples import SimplificationStats, SketchSample
from photo2strokes.data_shards.packing.sources import Source
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.shards import Record

MAX_FAILED_FRACTION = 0.05
MIN_VALIDATION = 2  # the validation score compares each drawing with another photo's edges
SHARD_RECORDS = 2048
SHARD_PIXEL_BYTES = 48 * 2**20  # decoded, so it bounds the shard's file and a reader's memory alike
PHOTOS_PER_CHUNK, SKETCHES_PER_CHUNK = 16, 128

T = TypeVar("T")
R = TypeVar("R")
MapFunction = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""An order-preserving `map` that runs on whatever processors are available."""


@dataclass(frozen=True)
class HeldOut:
    """The fractions held out for validation and test. `test` applies only if the data has no split of its own."""

    validation: float = 0.1
    test: float = 0.1

    def __post_init__(self) -> None:
        if not (self.validation > 0 and self.test >= 0 and self.validation + self.test < 1):
            raise InputError("--validation must be above 0, --test at least 0, and their sum below 1")

    def split_of(self, key: str, given: str | None) -> str:
        """Chooses a sample's split by its content hash, so that it keeps its split when others are added."""
        position = int(key, 16) / 16 ** len(key)
        if given == "test" or (given is None and position >= 1 - self.test):
            return "test"
        return "validation" if position < self.validation else "train"


@dataclass
class PackReport:
    skipped: list[str] = field(default_factory=list)
    duplicates: int = 0
    simplifying: SimplificationStats = field(default_factory=SimplificationStats)


def in_this_process(function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterator[Any]:
    return in_threads(function, chunks, usable_cores())


def pack(
    source: Source,
    out: str,
    preprocessing: Preprocessing,
    held_out: HeldOut,
    *,
    overwrite: bool = False,
    shard_records: int = SHARD_RECORDS,
    spread: MapFunction = in_this_process,
) -> tuple[Manifest, PackReport]:
    """Packs `source` into shards in `out`. The manifest is written last, so any old set stays valid until then."""
    old_shards: tuple[Shard, ...] = ()
    if replaces := storage.exists(storage.join(out, FORMAT.file)):
        if not overwrite:
            raise InputError(f"{out} already holds a {FORMAT.file}; pass --overwrite to replace that set")
        try:
            old_shards = Manifest.read(out).shards
        except InputError as error:
            raise InputError(f"{error}. Its shards are unknown, so delete that set yourself") from error
    with (
        tempfile.TemporaryDirectory() as scratch,
        storage.as_input_error(f"{scratch}, where samples wait (TMPDIR names another place)", sqlite3.OperationalError),
        closing(sqlite3.connect(f"{scratch}/spool")) as database,
    ):
        spool = _Spool(database, preprocessing, held_out, spread, out if replaces else None)
        for folder in source.inputs.unreadable:
            spool.report.skipped.append(spool.failure(folder))
        spool.add_photos(source)
        spool.add_sketches(source)
        manifest = Manifest(out, preprocessing, tuple(spool.write_shards(out, shard_records)))
    manifest.write()
    for shard in set(old_shards) - set(manifest.shards):
        storage.remove(storage.join(out, shard.file))
    return manifest, spool.report


class _Spool:
    """Spools records in SQLite and writes them in hash order, which shuffles them in constant memory."""

    def __init__(
        self,
        database: sqlite3.Connection,
        preprocessing: Preprocessing,
        held_out: HeldOut,
        spread: MapFunction,
        replaced_set: str | None,
    ) -> None:
        self.database, self.preprocessing, self.held_out, self.spread = database, preprocessing, held_out, spread
        self.report, self.replaced_set = PackReport(), replaced_set
        database.execute("PRAGMA page_size = 32768")  # a photo then takes two pages, not a dozen
        database.execute("CREATE TABLE records (kind, key, split, record, PRIMARY KEY (kind, key))")
        database.execute("CREATE INDEX by_split ON records (split, kind, key)")  # or each count would read every photo
        database.execute("CREATE TABLE photo_keys (name PRIMARY KEY, key)")

    def failure(self, error: InputError) -> str:
        """Returns a skipped input's message. Raises if an unknown number were lost and a set would be replaced."""
        if self.replaced_set and isinstance(error, CutOffError):
            raise InputError(f"{error}. It is not known how much is missing, so {self.replaced_set} is not replaced")
        return str(error)

    def add_photos(self, source: Source) -> None:
        files, read = source.photos, partial(samples.photo_samples, pick=source.pick, find_subject=source.find_subject)
        records, failures = self._map_chunks(read, files, PHOTOS_PER_CHUNK), []
        for file, record in zip(tqdm(files, "photos", leave=False, disable=None), records, strict=True):
            if isinstance(record, InputError):
                failures.append(self.failure(record))
                continue
            self.database.execute("INSERT INTO photo_keys VALUES (?, ?)", (os.fsencode(file.name), record["__key__"]))
            self._add("photos", self.held_out.split_of(record["__key__"], file.split), record)
        self._check_failures("photos", failures, len(files))
        self.report.skipped += failures
        if files:
            self._top_up_validation("photos")

    def add_sketches(self, source: Source) -> None:
        failures, broken_files, total, paired = [], list[str](), 0, dict[str, tuple[str, str]]()
        made = self._map_chunks(samples.sketch_samples, source.sketches, SKETCHES_PER_CHUNK)
        for item in tqdm(made, "sketches", leave=False, disable=None):
            total += 1
            if isinstance(item, InputError):
                failures.append(self.failure(item))
                broken_files += [str(item)] if isinstance(item, BrokenFileError) else []
                continue
            if (name := storage.composed(item.name)) in source.pairs:
                key, url = paired.setdefault(name, (item.record["__key__"], item.url))
                if key != item.record["__key__"]:
                    raise InputError(
                        f"{source.pairs_url}: {name!r} names two different sketches, in {url} and in {item.url}, "
                        "so it is not known which of them shows the photo; give each a name of its own"
                    )
            photo = source.pairs.get(name, item.photo)
            if not self._add_sketch(item, photo):
                failures.append(f"sketch {item.name}: its photo {photo} was skipped")
        unseen = source.pairs.keys() - paired.keys()
        failures += [f"{source.pairs_url}: no sketch has the key_id {name!r}" for name in sorted(unseen)]
        total += len(unseen)
        self._check_failures("sketches", failures, total)
        self._check_failures("sketch files", broken_files, source.sketch_files)
        self.report.skipped += failures
        if not source.photos:
            self._top_up_validation("sketches")
        if not self._count("train", "sketches"):
            raise InputError(f"none of the {total} sketches is left for training")

    def write_shards(self, out: str, shard_records: int) -> Iterator[Shard]:
        return in_threads(lambda shard: shards.write_shard(out, *shard), self._by_shard(shard_records), threads=2)

    def _by_shard(self, shard_records: int) -> Iterator[tuple[str, Kind, int, list[Record]]]:
        photos_per_shard = min(shard_records, SHARD_PIXEL_BYTES // (3 * self.preprocessing.image_size**2))
        for split, kind in product(SPLITS, KINDS):
            count = self._count(split, kind)
            parts = -(-count // (photos_per_shard if kind == "photos" else shard_records))
            query = "SELECT record FROM records WHERE split = ? AND kind = ? ORDER BY key"
            cursor = self.database.execute(query, (split, kind))
            for index in range(parts):
                rows = cursor.fetchmany(count * (index + 1) // parts - count * index // parts)
                yield split, kind, index, [marshal.loads(row) for (row,) in rows]

    def _map_chunks(
        self, make: Callable[[Preprocessing, Sequence[T]], list[R]], items: Iterable[T], chunk_size: int
    ) -> Iterator[R]:
        rest = iter(items)
        chunks = iter(lambda: list(islice(rest, chunk_size)), [])
        return chain.from_iterable(self.spread(partial(make, self.preprocessing), chunks))

    def _add_sketch(self, sample: SketchSample, photo: str | None) -> bool:
        """Adds a sketch, and the link to its photo if it has one. Returns False if that photo is not in the set."""
        key = sample.record["__key__"]
        if photo is None:
            self._add("sketches", self.held_out.split_of(key, None), sample.record)
        else:
            query = "SELECT key, split FROM photo_keys JOIN records USING (key) WHERE name = ? AND kind = 'photos'"
            if not (found := self.database.execute(query, (os.fsencode(photo),)).fetchone()):
                return False
            photo_key, split = found
            if self._add("sketches", split, sample.record):
                self._add("links", split, shards.link_record(key, photo_key))
        self.report.simplifying += sample.simplifying
        return True

    def _add(self, kind: Kind, split: str, record: Record) -> bool:
        row = (kind, record["__key__"], split, marshal.dumps(record))
        is_new = self.database.execute("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?)", row).rowcount == 1
        self.report.duplicates += not is_new
        return is_new

    def _count(self, split: str, kind: Kind) -> int:
        query = "SELECT count(*) FROM records WHERE split = ? AND kind = ?"
        return int(self.database.execute(query, (split, kind)).fetchone()[0])

    def _top_up_validation(self, kind: Kind) -> None:
        """Moves training samples to validation until it has MIN_VALIDATION: hashing can leave a small set short."""
        validation, train = self._count("validation", kind), self._count("train", kind)
        missing = max(0, MIN_VALIDATION - validation)
        if train <= missing:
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
    def _check_failures(kind: str, failures: list[str], total: int) -> None:
        if len(failures) > MAX_FAILED_FRACTION * total:
            raise InputError(
                f"{len(failures)} of {total} {kind} cannot be used, which is over "
                f"{MAX_FAILED_FRACTION:.0%}. The first: {failures[0]}"
            )
