"""Reads sketch-rnn's .npz files: arrays of drawings, with one row of offsets and pen state per point."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterator
from tokenize import TokenError
from typing import Any

import numpy as np

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.data_shards.formats.readers.entries import (
    MAX_ARRAY_BYTES,
    NamedSketch,
    SketchEntry,
    check_counts,
    check_expansion,
    checked_sketch,
)
from photo2strokes.data_shards.formats.readers.pickles import array_of, check_repeats, unpickled
from photo2strokes.data_shards.sketches.sketch import Sketch

_DAMAGE = (ValueError, EOFError, RuntimeError, SyntaxError, TypeError, TokenError, zipfile.BadZipFile, zlib.error)


def entries(stem: str, url: str) -> Iterator[SketchEntry]:
    with storage.on_disk(url) as path, storage.as_input_error(url, *_DAMAGE), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if (unpacked := sum(member.file_size for member in members)) > MAX_ARRAY_BYTES:
            raise ValueError(f"it unpacks to over {MAX_ARRAY_BYTES >> 20} MiB")
        check_expansion(sum(member.compress_size for member in members), unpacked)
        for member in members:
            key = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                drawings = _drawings(file.read(member.file_size))  # bounded, in case the declared size is false
            for index, rows in enumerate(drawings):
                try:
                    yield NamedSketch(f"{stem}-{key}-{index}", _sketch(rows), url=url)
                except ValueError as error:
                    yield InputError(f"{url}, {key}[{index}]: {error}")


def _drawings(npy: bytes) -> Any:
    file = io.BytesIO(npy)
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    if dtype.hasobject and len(shape) == 1:
        check_repeats(drawings := array_of(unpickled(file.read())), len(npy))
        return drawings
    if dtype.kind not in "fiu" or len(shape) not in (2, 3) or not math.prod(shape):
        raise ValueError(f"it holds an array of {dtype} with the shape {shape}, which is no set of drawings")
    array = np.frombuffer(npy, dtype, offset=file.tell()).reshape(shape, order="F" if is_fortran else "C")
    return array if array.ndim == 3 else [array]


def _sketch(item: Any) -> Sketch:
    rows = item if isinstance(item, np.ndarray) else array_of(item)
    if not isinstance(rows, np.ndarray) or rows.ndim != 2 or rows.shape[1] not in (3, 5):
        raise ValueError("neither stroke-3 nor stroke-5")
    if rows.shape[1] == 5:
        rows = rows[np.logical_and.accumulate(rows[:, 4] == 0)][:, [0, 1, 3]]
    rows = rows[: np.flatnonzero(rows.any(1)).max(initial=-1) + 1]  # zeros pad a stroke-3 drawing
    check_counts(len(rows))  # before summing, which takes memory
    with np.errstate(all="ignore"):
        return checked_sketch(rows[:, :2].cumsum(0, np.float64), rows[:, 2])
