"""Bends, subdivides and rounds a sketch's lines, to make them look more or less hand-drawn."""

import numpy as np

from photo2strokes.data_shards.raster import stroke_length
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch

WAVES = 4
SEGMENT_LENGTH = 0.02  # segment length after subdividing
MAX_PIECES = 50  # of one segment


def bent(sketch: Sketch, height: float, frequency: float, random: np.random.Generator) -> Sketch:
    """Returns the sketch warped by a few random sine waves. Lines that met still meet, and no point is added."""
    rows = sketch.rows()
    waves, phases = random.normal(0, frequency, (2, WAVES)), random.uniform(0, 2 * np.pi, WAVES)
    rows[:, :2] += np.sin(rows[:, :2] @ waves + phases) @ random.normal(0, height, (WAVES, 2))
    return Sketch.from_rows(rows)


def divided(sketch: Sketch) -> Sketch:
    """Returns the same lines subdivided into short segments, so that they can bend."""
    return Sketch(tuple(divided_stroke(stroke, SEGMENT_LENGTH) for stroke in sketch.strokes))


def divided_stroke(stroke: Floats, longest: float) -> Floats:
    """Returns a stroke with each segment cut into equal pieces that are at most `longest`."""
    pieces = np.ceil(np.hypot(*np.diff(stroke, axis=0).T) / longest).clip(1, MAX_PIECES)
    corners = np.concatenate([[0], pieces.cumsum()])
    steps = np.arange(corners[-1] + 1)
    return np.column_stack([np.interp(steps, corners, axis) for axis in stroke.T]).astype(np.float32)


def along(stroke: Floats, distances: np.ndarray) -> Floats:
    """Returns the points that lie these distances along a stroke, and its ends for any beyond them."""
    passed = np.concatenate([[0], np.hypot(*np.diff(stroke, axis=0).T).cumsum()])
    return np.column_stack([np.interp(distances, passed, axis) for axis in stroke.T]).astype(np.float32)


def evenly_spaced(stroke: Floats, spacing: float) -> Floats:
    """Returns points along a stroke, at most `spacing` apart, with both its ends."""
    length = stroke_length(stroke)
    return along(stroke, np.linspace(0, length, 2 + int(length / spacing)))


def rounded(sketch: Sketch) -> Sketch:
    """Rounds gentle corners, which simplification leaves of curves, back into curves. Sharp corners stay."""
    return Sketch.from_rows(_corners_cut(_corners_cut(sketch.rows())))


def _corners_cut(rows: Floats) -> Floats:
    points, lifted = rows[:, :2], rows[:, 2] > 0
    back, ahead = np.roll(points, 1, 0) - points, np.roll(points, -1, 0) - points
    back_length, ahead_length = np.hypot(*back.T) + 1e-6, np.hypot(*ahead.T) + 1e-6
    gentle = ((back * ahead).sum(1) < -0.45 * back_length * ahead_length) & ~lifted & ~np.roll(lifted, 1)  # under 63°
    cut = gentle * np.minimum(0.3 * np.minimum(back_length, ahead_length), 0.06)
    doubled = np.repeat(rows[:, None], 2, 1)
    doubled[:, 0, :2] += back * (cut / back_length)[:, None]
    doubled[:, 1, :2] += ahead * (cut / ahead_length)[:, None]
    return np.asarray(doubled[np.column_stack([np.ones_like(gentle), gentle])])
