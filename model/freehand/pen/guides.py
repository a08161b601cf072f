"""Takes the hand out of a sketch, leaving the lines that a photo's line map might have held for it.

Strokes are joined and straightened or smoothed, and their ink is blurred and traced as a line map is. That removes
wobble, patterns, gaps and repeated lines alike, with no knowledge of which of them a hand has.
"""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from photo2strokes.data_shards.raster import stroke_length
from photo2strokes.data_shards.sketches import ridges
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch
from photo2strokes.model.freehand.pen.groups import evenly_spaced
from photo2strokes.model.freehand.pen.polar import SPACING

Random = np.random.Generator

# In pixels. Each sketch gets its own amount of each, up to these.
BLUR, BRIDGE = (1.5, 8.0), (10.0, 30.0)
MAX_SMOOTHING, MAX_STRAIGHTENING, MAX_DRIFT = 26.0, 22.0, 4.0
MAX_JITTER, STRAIGHT_CHANCE = 0.7, 0.35
MAX_BRIDGE_TURN = 0.9  # radians
TRACED_BLUR = 2.5  # ink that is blurred more is traced at a lower resolution
SLIVER = 1.0  # × the blur; gaps of this radius between strokes are filled, so that overlapping ones are one line
RIDGE_FLOOR = 0.3  # of a whole line's height


def guide_lines(strokes: Sequence[Floats], random: Random, strength: float = 1.0) -> list[Floats]:
    """Returns lines for strokes that are given in pixels, with their points SPACING apart.

    The more is taken out, the more freely a pen learns to depart from its lines. `strength` scales that, from 0 to 1.
    """
    amount, blur = strength * random.random(), BLUR[0] * (BLUR[1] / BLUR[0]) ** (strength * random.uniform(0.45, 1))
    strokes = _bridged(strokes, strength * random.uniform(*BRIDGE))
    if random.random() < STRAIGHT_CHANCE:
        plain = [_straightened(stroke, MAX_STRAIGHTENING * amount) for stroke in strokes]
    else:
        plain = [_smoothed(stroke, MAX_SMOOTHING * amount) for stroke in strokes]
    return [_with_faults(line, MAX_DRIFT * amount, random) for line in _traced(plain, blur)]


def _bridged(strokes: Sequence[Floats], reach: float) -> list[Floats]:
    """Joins each stroke to the next, if that begins within `reach` and more or less straight ahead."""
    runs = [[strokes[0]]]
    for last, stroke in pairwise(strokes):
        heading, gap = (last[-1] - last[-2:][0]) @ [1, 1j], (stroke[0] - last[-1]) @ [1, 1j]
        if abs(gap) < reach and abs(np.angle(gap * np.conj(heading))) < MAX_BRIDGE_TURN:
            runs[-1].append(stroke)
        else:
            runs.append([stroke])
    return [np.concatenate(run) for run in runs]


def _straightened(stroke: Floats, tolerance: float) -> Floats:
    return Sketch((stroke,)).simplified(min(tolerance, stroke_length(stroke) / 20) + 0.01, len(stroke)).strokes[0]


def _smoothed(stroke: Floats, sigma: float) -> Floats:
    """Smooths along a stroke, less so along a short one, and keeps its ends in place."""
    line = evenly_spaced(stroke)
    sigma = min(sigma / SPACING, len(line) / 15) + 0.1
    margin = int(3 * sigma) + 1
    return _blurred(np.pad(line, ((margin, margin), (0, 0)), "reflect", reflect_type="odd"), sigma)[margin:-margin]


def _traced(strokes: Sequence[Floats], blur: float) -> list[Floats]:
    scale, points = float(np.clip(TRACED_BLUR / blur, 0.5, 1)), np.concatenate(strokes)
    corner = points.min(0) - 4 * blur
    ink = np.zeros((scale * (points.max(0) + 4 * blur - corner)).astype(int)[::-1], np.uint8)
    fixed = [(16 * scale * (np.concatenate([s, s[-1:]]) - corner) - 8).round().astype(np.int32) for s in strokes]
    cv2.polylines(ink, fixed, False, 255, 2, cv2.LINE_AA, 4)  # this pen is 3 pixels wide
    sliver = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * int(SLIVER * scale * blur) + 1,) * 2)
    heights = cv2.GaussianBlur(
        cv2.morphologyEx(ink, cv2.MORPH_CLOSE, sliver).astype(np.float32), (0, 0), scale * blur
    ) * (2.5 * scale * blur / (3 * 255))
    return [evenly_spaced(curve.points / scale + corner) for curve in ridges.curves(heights, RIDGE_FLOOR)]


def _with_faults(line: Floats, max_drift: float, random: Random) -> Floats:
    """Adds a line map's drift, jitter and gaps."""
    drift = _wobble(len(line), 12, random) * random.uniform(0, max_drift)
    jitter = _wobble(len(line), 1.5, random) * random.uniform(0, MAX_JITTER)
    kept = (_wobble(len(line), 1.5, random)[:, 0] < 2.4) | (len(line) < 12)
    kept[[0, -1]] = True
    return np.asarray((line + drift * min(1, len(line) / 40) + jitter)[kept], np.float32)


def _wobble(count: int, sigma: float, random: Random) -> Floats:
    """Returns smooth x, y noise with a standard deviation of 1."""
    margin = int(3 * sigma)
    noise = _blurred(random.standard_normal((count + 2 * margin, 2), np.float32), sigma)
    return noise[margin:-margin] * np.float32(np.sqrt(2 * np.sqrt(np.pi) * sigma))


def _blurred(points: Floats, sigma: float) -> Floats:
    size = (1, 2 * int(3 * sigma) + 1)
    return np.asarray(cv2.GaussianBlur(points, size, 0, sigmaY=sigma, borderType=cv2.BORDER_REPLICATE), np.float32)
