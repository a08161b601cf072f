"""WebDataset tar shards: what their records hold, and writing and reading them against a manifest."""

import hashlib
import io
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.common.threads import in_threads
from photo2strokes.data_shards.cache import ShardCache
from photo2strokes.data_shards.manifest import Kind, Manifest, Shard
from photo2strokes.data_shards.raster import Pixels, decode_png, encode_png, resize
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch

Record = dict[str, Any]
"""A WebDataset sample: `__key__`, and the bytes of each tar member by its extension."""


@dataclass(frozen=True)
class PackedPhoto:
    key: str
    name: str
    pixels: Pixels
    edges: Sketch


@dataclass(frozen=True)
class Pairs:
    """A split's photos, and those of its sketches that are known to show one."""

    photos: list[Pixels]
    sketches: list[Sketch]
    owners: np.ndarray
    """For each sketch, the index of its photo."""


def photo_record(name: str, pixels: Pixels, edges: Sketch) -> Record:
    members = {"png": encode_png(pixels), "edges.npy": _npy(edges), "name.txt": name.encode(errors="replace")}
    return {"__key__": _key(pixels), **members}


def sketch_record(sketch: Sketch, fine: Sketch) -> Record:
    """Returns a sketch's record. The name is left out, since it could reveal which photo was drawn."""
    return {"__key__": _key(sketch.rows()), "strokes.npy": _npy(sketch), "fine.npy": _npy(fine)}


def link_record(sketch_key: str, photo_key: str) -> Record:
    return {"__key__": sketch_key, "photo.txt": photo_key.encode()}


def unpack_photo(record: Record) -> PackedPhoto:
    edges = Sketch.from_rows(unpack_rows(record["edges.npy"]))
    return PackedPhoto(record["__key__"], record["name.txt"].decode(), decode_png(record["png"]), edges)


def unpack_sketch(record: Record, *, fine: bool = False) -> Sketch:
    """Returns a sketch within N_max points, or `fine` as it was drawn. Without fine strokes, its curves are rounded."""
    if fine and "fine.npy" in record:
        return Sketch.from_rows(unpack_rows(record["fine.npy"]))
    sketch = Sketch.from_rows(unpack_rows(record["strokes.npy"]))
    return hand.rounded(sketch) if fine else sketch


def unpack_rows(member: bytes) -> Floats:
    return np.asarray(np.load(io.BytesIO(member), allow_pickle=False))


def _key(content: np.ndarray) -> str:
    return hashlib.sha256(content.tobytes()).hexdigest()[:24]


def _npy(sketch: Sketch) -> bytes:
    np.save(buffer := io.BytesIO(), sketch.rows())
    return buffer.getvalue()


def write_shard(folder: str, split: str, kind: Kind, index: int, records: Sequence[Record]) -> Shard:
    """Writes records as a tar shard. Its name includes its hash, so it never replaces one that a manifest lists."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:  # webdataset's writer would import torch
        for record in records:
            for extension in sorted(record.keys() - {"__key__"}):
                member = tarfile.TarInfo(f"{record['__key__']}.{extension}")
                member.size = len(record[extension])
                member.mode, member.uname, member.gname = 0o444, "bigdata", "bigdata"  # the same as webdataset's
                tar.addfile(member, io.BytesIO(record[extension]))
    content = buffer.getvalue()
    digest = hashlib.sha256(content).hexdigest()
    shard = Shard(split, kind, f"{split}/{kind}-{index:05d}-{digest[:12]}.tar", len(records), len(content), digest)
    storage.write(storage.join(folder, shard.file), content)
    return shard


def check_sizes(manifest: Manifest) -> None:
    """Raises InputError if a shard is missing or has the wrong size, without downloading any."""

    def check(shard: Shard) -> None:
        url = storage.join(manifest.url, shard.file)
        _check_size(url, storage.size(url), shard)

    for _ in in_threads(check, manifest.shards, threads=16):
        pass


def read_shard(manifest: Manifest, shard: Shard, cache: ShardCache | None = None) -> list[Record]:
    """Returns a shard's records after checking its hash: a tar truncated between members would read without error."""
    from webdataset.tariterators import group_by_keys, tar_file_expander

    url = storage.join(manifest.url, shard.file)
    content = cache.get(shard) if cache else None
    if content is None:
        content = storage.read(url)
        _check_size(url, len(content), shard)
        if hashlib.sha256(content).hexdigest() != shard.sha256:
            raise InputError(f"{url}: its content does not match the manifest's hash")
        if cache:
            cache.put(shard, content)
    records = list(group_by_keys(tar_file_expander([{"url": url, "stream": io.BytesIO(content)}])))
    if len(records) != shard.count:
        raise InputError(f"{url}: {len(records)} records, where the manifest says {shard.count}")
    return records


def _check_size(url: str, size: int, shard: Shard) -> None:
    if size != shard.size:
        raise InputError(f"{url}: {size} bytes, where the manifest says {shard.size}")


def read_records(manifest: Manifest, split: str, kind: Kind) -> Iterator[Record]:
    for shard in manifest.of(split, kind):
        yield from read_shard(manifest, shard)


def read_photos(manifest: Manifest, split: str) -> Iterator[PackedPhoto]:
    return map(unpack_photo, read_records(manifest, split, "photos"))


def read_sketches(manifest: Manifest, split: str, *, fine: bool = False) -> Iterator[Sketch]:
    return (unpack_sketch(record, fine=fine) for record in read_records(manifest, split, "sketches"))


def read_pairs(manifest: Manifest, split: str, side: int, max_photos: int | None = None) -> Pairs:
    """Loads a split's photo-sketch pairs into memory. Only evaluation and the supervised baselines use pairs."""
    photos = {photo.key: resize(photo.pixels, side) for photo in islice(read_photos(manifest, split), max_photos)}
    indices = {key: index for index, key in enumerate(photos)}
    links = ((record["__key__"], record["photo.txt"].decode()) for record in read_records(manifest, split, "links"))
    owners = {sketch: indices[photo] for sketch, photo in links if photo in indices}
    linked = [record for record in read_records(manifest, split, "sketches") if record["__key__"] in owners]
    sketches = list(map(unpack_sketch, linked))
    return Pairs(list(photos.values()), sketches, np.array([owners[r["__key__"]] for r in linked], int))
