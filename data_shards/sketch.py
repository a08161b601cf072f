"""The Sketch type: pen strokes in drawing order, and their geometry."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from photo2strokes.data_shards import storage, writers
from photo2strokes.data_shards.preprocessing import Preprocessing

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Sketch:
    strokes: tuple[Floats, ...]
    """One (points, 2) array of x, y for each stroke; y grows downward. A single point is a dot."""
    size: tuple[float, float] = (1.0, 1.0)
    """Width and height of the page."""

    @classmethod
    def from_strokes(cls, strokes: Iterable[ArrayLike]) -> Self:
        """Checks strokes that come from outside; a ValueError says what is wrong with them."""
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
        """The reverse of `rows`."""
        strokes = np.split(rows[:, :2], np.flatnonzero(rows[:, 2]) + 1)
        return cls(tuple(stroke for stroke in strokes if len(stroke)))

    def rows(self) -> Floats:
        """One row a point: x, y, and 1 where the pen lifts after it."""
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
        """Centred in the unit square, with the longer side reaching the margin."""
        if not self.strokes:
            return Sketch(())
        points = np.concatenate(self.strokes, dtype=np.float64)
        low, high = points.min(0), points.max(0)
        scale = (1 - 2 * margin) / ((high - low).max() or 1.0)
        return self.transformed(scale, 0.5 - scale * (low + high) / 2, (1.0, 1.0))

    def simplified(self, tolerance: float, max_points: int) -> "Sketch":
        """Drops points that move a line by under `tolerance`, which grows until `max_points` suffice.

        The shortest strokes go only where the ends of all strokes would not fit.
        """
        strokes = list(self.strokes)
        if sum(min(len(stroke), 2) for stroke in strokes) > max_points:
            longest_first = np.argsort([-stroke_length(stroke) for stroke in strokes], kind="stable")
            strokes = [strokes[index] for index in sorted(longest_first[: max_points // 2])]
        while True:
            sketch = Sketch(tuple(_douglas_peucker(stroke, tolerance) for stroke in strokes), self.size)
            if sketch.point_count <= max_points:
                return sketch
            tolerance *= 1.15

    def prepared(self, preprocessing: Preprocessing) -> "Sketch":
        """As the model sees it."""
        return self.fitted(preprocessing.margin).simplified(preprocessing.tolerance, preprocessing.max_points)

    def svg(self, *, animated: bool = False) -> str:
        return writers.svg(self.strokes, self.size, animated=animated)

    def save(self, path: str | Path) -> None:
        """Writes the format that the extension names: .svg, .png or .ndjson."""
        storage.write(str(path), writers.for_path(str(path))(self.strokes, self.size, Path(path).stem))


def stroke_length(stroke: Floats) -> float:
    return float(np.hypot(*np.diff(stroke, axis=0).T).sum())


def _douglas_peucker(stroke: Floats, tolerance: float) -> Floats:
    if len(stroke) <= 2:
        return stroke
    points = stroke.copy()
    if (points[0] == points[-1]).all():
        points[-1] += 1e-3 * tolerance  # OpenCV drops the closing segment of a line that ends where it began
    kept = np.asarray(cv2.approxPolyDP(points[:, None], tolerance, closed=False), np.float32)[:, 0]
    kept[-1] = stroke[-1]
    return kept
