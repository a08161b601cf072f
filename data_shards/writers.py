"""The formats that drawings are written in."""

import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
from PIL import Image

from photo2strokes.data_shards import svg_writer
from photo2strokes.data_shards.errors import InputError
from photo2strokes.data_shards.raster import Pixels, encode_png, ink
from photo2strokes.data_shards.svg_writer import SECONDS_TO_DRAW, PageSize, Strokes, pen_width

PICTURES, COLLECTIONS = (".svg", ".png", ".gif"), (".ndjson", ".npz")
PNG_SIDE, GIF_SIDE = 1024, 512
GIF_FRAME_MS, GIF_REST_MS = 50, 2000
HELD_OUT = 0.05  # for each of an .npz's `valid` and `test`, which sketch-rnn expects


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

    def one(self, strokes: Strokes, size: PageSize, key: str) -> bytes:
        if self.suffix == ".svg":
            return svg_writer.svg(strokes, size, animated=self.animated, page=self.page).encode()
        if self.suffix == ".png":
            return encode_png(_on_paper(strokes, size, PNG_SIDE, pen_width(strokes, size)))
        return _gif(strokes, size) if self.suffix == ".gif" else self.many([(key, strokes)])

    def many(self, drawings: Sequence[tuple[str, Strokes]]) -> bytes:
        if self.suffix == ".npz":
            return _npz([strokes for _, strokes in drawings])
        return b"".join(ndjson_row(strokes, key) for key, strokes in drawings)


def ndjson_row(strokes: Strokes, key: str) -> bytes:
    """A Quick, Draw! row."""

    def number(value: float) -> float:
        return int(value) if value.is_integer() else float(f"{value:.6g}")

    drawing = [[list(map(number, axis)) for axis in stroke.T.tolist()] for stroke in strokes]
    return json.dumps({"key_id": key, "drawing": drawing}, separators=(",", ":")).encode() + b"\n"


def _npz(drawings: Sequence[Strokes]) -> bytes:
    """Stroke-3, as sketch-rnn keeps it: pickled arrays, as they differ in length."""
    rows = np.empty(len(drawings), object)
    for index, strokes in enumerate(drawings):
        points = np.concatenate([np.zeros((1, 2)), *strokes])
        lifts = np.isin(np.arange(1, len(points)), np.cumsum([len(stroke) for stroke in strokes]))
        rows[index] = np.column_stack([np.diff(points, axis=0), lifts]).astype(np.float32)
    held_out = int(HELD_OUT * len(rows))
    train, valid, test = np.split(rows, [len(rows) - 2 * held_out, len(rows) - held_out])
    np.savez_compressed(buffer := io.BytesIO(), train=train, valid=valid, test=test)
    return buffer.getvalue()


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
