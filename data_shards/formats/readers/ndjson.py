"""Reads Quick, Draw! ndjson files: raw or simplified, plain or gzipped."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from photo2strokes.common import storage
from photo2strokes.common.errors import CutOffError, InputError
from photo2strokes.data_shards.formats.readers.entries import (
    MAX_TEXT_BYTES,
    NamedSketch,
    SketchEntry,
    check_counts,
    check_expansion,
)
from photo2strokes.data_shards.sketches.sketch import Sketch

MAX_BAD_LINES = 1000


def entries(stem: str, url: str) -> Iterator[SketchEntry]:
    return (partial(_read_row, line, f"{stem}-{number}", url, number) for number, line in _lines(url))


def _lines(url: str) -> Iterator[tuple[int, str]]:
    """Yields each line that is not blank, with its number."""
    with (
        storage.on_disk(url) as path,
        storage.as_input_error(url, ValueError, EOFError, zlib.error),
        Path(path).open("rb") as packed,
    ):
        content = gzip.GzipFile(fileobj=packed) if url.lower().endswith(".gz") else packed
        file = io.TextIOWrapper(content, encoding=json.detect_encoding(content.peek(4)[:4]), errors="replace")
        unpacked, number, bad_lines, rest = 0, 0, 0, ""
        # Read in blocks, so that an endless line or endless blank lines are rejected quickly.
        while (block := file.read(2**20)) or rest:
            check_expansion(packed.tell(), unpacked := unpacked + len(block))
            *lines, rest = (rest + (block or "\n")).split("\n")
            if len(rest) > MAX_TEXT_BYTES:
                raise ValueError(f"line {number + 1} is over {MAX_TEXT_BYTES >> 20} MiB")
            for line_number, line in enumerate(lines if any(lines) else (), number + 1):
                if line := line.lstrip("\ufeff").strip():  # concatenated files keep their byte order marks
                    if (bad_lines := bad_lines + ('"drawing"' not in line)) > MAX_BAD_LINES:
                        raise ValueError(f"over {MAX_BAD_LINES} of its lines are no rows")
                    yield line_number, line
            number += len(lines)


def _read_row(line: str, default_name: str, url: str, number: int) -> NamedSketch | InputError:
    try:
        check_counts(line.count(",") // 3)  # before parsing, which takes memory
        return _parse_row(line, default_name, url)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and (line.startswith("{") or "\0" in line):
            return CutOffError(f"{url}, line {number}: the row breaks off or is damaged")
        return InputError(f"{url}, line {number}: not a Quick, Draw! row: {error}")


def _parse_row(line: str, default_name: str, url: str) -> NamedSketch:
    row = json.loads(line)
    if not isinstance(row, dict) or "drawing" not in row:
        raise ValueError('it has no "drawing"')
    if any(len(stroke) not in (2, 3) or len(stroke[0]) != len(stroke[1]) for stroke in row["drawing"]):
        raise ValueError("a stroke is not a list of x and an equally long list of y")
    check_counts(sum(len(stroke[0]) for stroke in row["drawing"]), len(row["drawing"]))
    strokes = (np.array(stroke[:2], float).T for stroke in row["drawing"])  # raw rows add a list of times
    return NamedSketch(str(row.get("key_id", default_name)), Sketch.from_strokes(strokes), url=url)
