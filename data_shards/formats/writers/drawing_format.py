"""The formats that drawings are written in."""

import io
import json
import pickle
import tempfile
import zipfile
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath
from typing import IO, BinaryIO

import numpy as np
from PIL import Image

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.data_shards.formats.writers import svg_writer
from photo2strokes.data_shards.formats.writers.svg_writer import SECONDS_TO_DRAW, PageSize, Strokes, pen_width
from photo2strokes.data_shards.raster import Pixels, encode_png, ink

PICTURES, COLLECTIONS = (".svg", ".png", ".gif"), (".ndjson", ".npz")
PNG_SIDE, GIF_SIDE = 1024, 512
GIF_FRAME_MS, GIF_REST_MS = 50, 2000
HELD_OUT = 0.05  # fraction for each of an .npz's `valid` and `test`, which sketch-rnn expects


@dataclass(frozen=True)
class DrawingFormat:
    suffix: str
    animated: bool = False
    page: str | None = None

    def __post_init__(self) -> None:
        if self.page:
            svg_writer.millimetres(self.page)
        if (self.page and self.suffix != ".svg") or (self.animated and self.suffix not in (".svg", ".gif")):
            raise InputError(f"only an SVG has a page or is made animated, not a {self.suffix} file")

    @classmethod
    def of(cls, path: str, *, animated: bool = False, page: str | None = None) -> "DrawingFormat":
        if (suffix := PurePosixPath(path).suffix.lower()) not in (*PICTURES, *COLLECTIONS):
            raise InputError(f"{path}: a drawing can be written as {', '.join([*PICTURES, *COLLECTIONS])}")
        return cls(suffix, animated, page)

    def write_one(self, file: BinaryIO, strokes: Strokes, size: PageSize, key: str) -> None:
        if self.suffix == ".svg":
            file.write(svg_writer.svg(strokes, size, animated=self.animated, page=self.page).encode())
        elif self.suffix == ".png":
            file.write(encode_png(_on_paper(strokes, size, PNG_SIDE, pen_width(strokes, size))))
        elif self.suffix == ".gif":
            file.write(_gif(strokes, size))
        else:
            self.write_many(file, [(key, strokes)])

    def write_many(self, file: BinaryIO, drawings: Iterable[tuple[str, Strokes]]) -> None:
        """Writes an .ndjson or .npz collection, holding one drawing in memory at a time."""
        if self.suffix == ".npz":
            _write_npz(file, (strokes for _, strokes in drawings))
        else:
            file.writelines(ndjson_row(strokes, key) for key, strokes in drawings)


def ndjson_row(strokes: Strokes, key: str) -> bytes:
    """Encodes a drawing as one line of Quick, Draw! ndjson."""

    def number(value: float) -> float:
        return int(value) if value.is_integer() else float(f"{value:.6g}")

    drawing = [[list(map(number, axis)) for axis in stroke.T.tolist()] for stroke in strokes]
    return json.dumps({"key_id": key, "drawing": drawing}, separators=(",", ":")).encode() + b"\n"


def _write_npz(file: BinaryIO, drawings: Iterable[Strokes]) -> None:
    """Writes sketch-rnn's three arrays. The drawings are spooled to disk, as the split depends on their count."""
    with tempfile.TemporaryFile() as spool, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        sizes = array("I")
        for strokes in drawings:
            with storage.as_input_error(f"{tempfile.gettempdir()}, where drawings wait (TMPDIR names another place)"):
                sizes.append(spool.write(_pickle_body(_stroke_3(strokes))))
        spool.seek(0)
        pickled, held_out = map(spool.read, sizes), int(HELD_OUT * len(sizes))
        for name, count in (("train", len(sizes) - 2 * held_out), ("valid", held_out), ("test", held_out)):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_object_array(member, count, islice(pickled, count))


def _stroke_3(strokes: Strokes) -> np.ndarray:
    points = np.concatenate([np.zeros((1, 2)), *strokes])
    rows = np.zeros((len(points) - 1, 3), np.float32)
    rows[:, :2] = np.diff(points, axis=0)
    rows[np.cumsum([len(stroke) for stroke in strokes], dtype=int) - 1, 2] = 1
    return rows


def _write_object_array(npy: IO[bytes], count: int, pickled_items: Iterable[bytes]) -> None:
    """Writes what `np.save` would, an item at a time. NumPy pickles such an array as a header and a list."""
    np.lib.format.write_array_header_1_0(npy, {"descr": "|O", "fortran_order": False, "shape": (count,)})
    rebuild, arguments = tuple(np.empty(0, object).__reduce__())[:2]
    npy.write(pickle.PROTO + b"\3" + _pickle_body(rebuild) + _pickle_body(arguments) + pickle.REDUCE + pickle.MARK)
    npy.writelines(map(_pickle_body, (1, (count,), np.dtype(object), False, [])))
    npy.writelines(item + pickle.APPEND for item in pickled_items)
    npy.write(pickle.TUPLE + pickle.BUILD + pickle.STOP)


def _pickle_body(item: object) -> bytes:
    """Returns the pickle opcodes that push `item`, without the header and the STOP."""
    return pickle.dumps(item, protocol=3)[2:-1]


def _on_paper(strokes: Strokes, size: PageSize, side: int, pen: float) -> Pixels:
    width, height = (max(1, round(side * length / max(size))) for length in size)
    return 255 - ink([stroke / max(size) for stroke in strokes], side, pen / max(size))[:height, :width]


def _gif(strokes: Strokes, size: PageSize) -> bytes:
    pen, count = pen_width(strokes, size), round(1000 * SECONDS_TO_DRAW / GIF_FRAME_MS)
    moments = np.linspace(0, SECONDS_TO_DRAW, count + 1)[1:-1]
    timetable = svg_writer.timetable(strokes)
    stages = [*(list(_drawn_by(moment, strokes, timetable)) for moment in moments), strokes]
    first, *rest = (Image.fromarray(_on_paper(stage, size, GIF_SIDE, pen)) for stage in stages)
    durations = [GIF_FRAME_MS] * len(rest) + [GIF_REST_MS]
    first.save(buffer := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return buffer.getvalue()


def _drawn_by(moment: float, strokes: Strokes, timetable: list[tuple[float, float]]) -> Iterator[np.ndarray]:
    for stroke, (start, seconds) in zip(strokes, timetable, strict=True):
        if moment >= start + seconds:
            yield stroke
        elif moment > start:
            along = np.concatenate([[0], np.hypot(*np.diff(stroke, axis=0).T).cumsum()])
            reached = along[-1] * (moment - start) / seconds
            yield np.vstack([stroke[along < reached], [np.interp(reached, along, axis) for axis in stroke.T]])
