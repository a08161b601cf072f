"""The Sketch type: pen strokes in drawing order, and their geometry."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from photo2strokes.common import provenance
from photo2strokes.data_shards.formats.writers import svg_writer
from photo2strokes.data_shards.formats.writers.drawing_format import DrawingFormat
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.raster import stroke_length

Floats = NDArray[np.float32]

MAX_COARSENING = 2  # how far the tolerance grows before strokes are joined or dropped
FINE_TOLERANCE, FINE_POINTS = 0.0015, 2048
FRAME_MARGIN = 0.05  # of the drawing
NOTEBOOK_SIDE = 320  # pixels


@dataclass(frozen=True, eq=False)
class Sketch:
    strokes: tuple[Floats, ...]
    """One (points, 2) array of x, y for each stroke; y grows downward. A single point is a dot."""
    size: tuple[float, float] = (1.0, 1.0)
    """Width and height of the page."""

    @classmethod
    def from_strokes(cls, strokes: Iterable[ArrayLike]) -> Self:
        """Builds a Sketch from untrusted strokes. Raises a ValueError that says what is wrong with them."""
        with np.errstate(over="ignore"):
            arrays = [array for stroke in strokes if (array := np.asarray(stroke, np.float32)).size]
        if not arrays:
            raise ValueError("the drawing has no strokes")
        if any(array.ndim != 2 or array.shape[1] != 2 for array in arrays):
            raise ValueError("a stroke is not a list of x, y points")
        points = np.concatenate(arrays)
        if not (np.abs(points) < 1e9).all():
            raise ValueError("a coordinate is not a number below 1e9")
        width, height = np.maximum(points.max(0), 1).tolist()
        return cls(tuple(arrays), (width, height))

    @classmethod
    def from_rows(cls, rows: Floats) -> Self:
        """Builds a Sketch from the array that `rows` returns."""
        strokes = np.split(rows[:, :2], np.flatnonzero(rows[:, 2]) + 1)
        return cls(tuple(stroke for stroke in strokes if len(stroke)))

    def rows(self) -> Floats:
        """Returns one row per point: x, y, and 1 if the pen lifts after it."""
        rows = np.zeros((self.point_count, 3), np.float32)
        if self.strokes:
            rows[:, :2] = np.concatenate(self.strokes)
            rows[np.cumsum([len(stroke) for stroke in self.strokes]) - 1, 2] = 1
        return rows

    @property
    def point_count(self) -> int:
        return sum(len(stroke) for stroke in self.strokes)

    @property
    def ink_length(self) -> float:
        return sum(stroke_length(stroke) for stroke in self.strokes)

    def transformed(self, scale: float, shift: ArrayLike, size: tuple[float, float]) -> "Sketch":
        return Sketch(tuple((s * scale + np.asarray(shift)).astype(np.float32) for s in self.strokes), size)

    def fitted(self, margin: float) -> "Sketch":
        """Returns the sketch centred in the unit square, scaled so that its longer side reaches the margin."""
        if not self.strokes:
            return Sketch(())
        points = np.concatenate(self.strokes, dtype=np.float64)
        low, high = points.min(0), points.max(0)
        scale = (1 - 2 * margin) / ((high - low).max() or 1.0)
        return self.transformed(scale, 0.5 - scale * (low + high) / 2, (1.0, 1.0))

    def simplified(self, tolerance: float, max_points: int) -> "Sketch":
        """Returns the sketch simplified by Douglas-Peucker, raising `tolerance` until at most `max_points` remain.

        If the strokes' endpoints alone would take over half of those, touching strokes are joined, and then the
        shortest are dropped, so that the others keep their shape.
        """
        strokes, coarsest = list(self.strokes), MAX_COARSENING * tolerance
        while True:
            sketch = Sketch(tuple(_douglas_peucker(stroke, tolerance) for stroke in strokes), self.size)
            if sketch.point_count <= max_points:
                return sketch
            if tolerance < coarsest or sum(min(len(stroke), 2) for stroke in strokes) <= max_points / 2:
                tolerance *= 1.15
            else:
                joined = joined_in_order(strokes, coarsest / MAX_COARSENING)
                strokes = joined if len(joined) < len(strokes) else _drop_shortest(strokes, max_points // 4)

    def finely_simplified(self) -> "Sketch":
        """Returns a sketch in the unit square with all the detail of its line that a pen could show."""
        return self.simplified(FINE_TOLERANCE, FINE_POINTS)

    def prepared(self, preprocessing: Preprocessing) -> "Sketch":
        """Returns the sketch as the model sees it: fitted to the unit square and simplified."""
        return self.fitted(preprocessing.margin).simplified(preprocessing.tolerance, preprocessing.max_points)

    def framed(self) -> "Sketch":
        """Returns the sketch unchanged if it lies well inside its page, or else on a new page with a margin."""
        points = np.concatenate(self.strokes)
        low, extent = points.min(0), np.ptp(points, axis=0)
        margin = FRAME_MARGIN * (extent.max() or 1)
        if (low > margin / 8).all() and (low + extent < np.array(self.size) - margin / 8).all():
            return self
        return self.transformed(1, margin - low, tuple((extent + 2 * margin).tolist()))

    def svg(self, *, animated: bool = False, page: str | None = None) -> str:
        """Returns SVG text. `animated` plays in a browser; a `page` such as "a4" or "300x200" is for a plotter."""
        return svg_writer.svg(self.strokes, self.size, animated=animated, page=page)

    def save(
        self, path: str | Path, *, animated: bool = False, page: str | None = None, overwrite: bool = False
    ) -> None:
        """Writes the format that the extension names: .svg, .png, .gif, .ndjson or .npz.

        It replaces a file that photo2strokes wrote and nobody has changed. Any other needs `overwrite`.
        """
        drawing_format = DrawingFormat.of(str(path), animated=animated, page=page)
        with provenance.Output(str(path), overwrite=overwrite).writing() as file:
            drawing_format.write_one(file, self.strokes, self.size, Path(path).stem)

    def _repr_svg_(self) -> str:
        """Returns the SVG that notebooks display, on white since their theme may be dark."""
        shown = self.transformed(
            NOTEBOOK_SIDE / max(self.size), 0, tuple(NOTEBOOK_SIDE * np.array(self.size) / max(self.size))
        )
        return shown.svg().replace("<svg ", '<svg style="background:#fff" ', 1)


def joined_in_order(strokes: list[Floats], gap: float) -> list[Floats]:
    """Joins each stroke to the next if that begins within `gap` of its end."""
    runs = [[strokes[0]]]
    for last, stroke in pairwise(strokes):
        if min(len(last), len(stroke)) > 1 and math.dist(last[-1], stroke[0]) <= gap:
            runs[-1].append(stroke)
        else:
            runs.append([stroke])
    return [np.concatenate(run) for run in runs]


def _drop_shortest(strokes: list[Floats], max_dots: int) -> list[Floats]:
    """Drops the shortest twentieth of the strokes. Up to `max_dots` dots are kept, as they are often eyes."""
    priority = np.array([stroke_length(stroke) for stroke in strokes])
    dots = np.flatnonzero(priority == 0)
    priority[dots[:: math.ceil(len(dots) / max_dots) or 1]] = np.inf
    return [strokes[index] for index in sorted(np.argsort(priority, kind="stable")[1 + len(strokes) // 20 :])]


def _douglas_peucker(stroke: Floats, tolerance: float) -> Floats:
    if len(stroke) <= 2:
        return stroke
    points = stroke.copy()
    if (points[0] == points[-1]).all():
        points[-1] += 1e-3 * tolerance  # OpenCV drops the closing segment of a line that ends where it began
    kept = np.asarray(cv2.approxPolyDP(points[:, None], tolerance, closed=False), np.float32)[:, 0]
    kept[-1] = stroke[-1]
    return kept
