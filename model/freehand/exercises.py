"""The pen's training data: people's strokes, and the lines that a line map would hold for them.

The lines are the strokes with the hand taken out (smoothed and displaced) and a line map's faults put in (jitter
and gaps). Drawing the strokes from the lines teaches the pen to do the reverse of both.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from photo2strokes.data_shards.loading.batches import Arrays
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch
from photo2strokes.model.accelerate import fused, static_shapes
from photo2strokes.model.freehand import polar
from photo2strokes.model.freehand.groups import connected, evenly_spaced, pen_start
from photo2strokes.model.freehand.pen import DRAW, END, JUMP, Pen
from photo2strokes.model.freehand.polar import FAR_INK, PAGE, PenState

Random = np.random.Generator

MOVES, POINTS = 192, 1024  # in one row of a batch, which holds as many groups of strokes as fit
SIZES = (0.12, 1.3)  # of a sketch, in pages
TOLERANCE, LONGEST_MOVE = 0.45, 36.0  # pixels
MAX_SMOOTHING, MAX_DRIFT, MAX_JITTER = 5.0, 1.2, 0.7  # pixels, for a sketch that fills the page
PEN_ERROR, JUMP_ERROR = 1.0, 0.06  # in pixels, and as a fraction of the jump
EXACT_JUMP = 24.0  # a longer jump lands roughly, and a second one corrects it
_PADDING = -1


def exercises(sketches: Sequence[Sketch], random: Random) -> Arrays:
    """Returns one row of a batch.

    `pen_points` is (POINTS, 3): x, y and the group. `pen_moves` is (MOVES, 6): where a move should end, where the
    pen then really is, the kind, and the group. A group's first move only places the pen.
    """
    points, moves = np.full((POINTS, 3), _PADDING, np.float32), np.full((MOVES, 6), _PADDING, np.float32)
    point_count = move_count = 0
    for number, (strokes, size) in enumerate(_groups(sketches, random)):
        lines = np.concatenate([_as_line(stroke, size, random) for stroke in strokes])
        path = _path(strokes, pen_start(lines), random)
        if point_count + len(lines) <= POINTS and move_count + len(path) <= MOVES:
            points[point_count : (point_count := point_count + len(lines))] = np.insert(lines, 2, number, 1)
            moves[move_count : (move_count := move_count + len(path))] = np.insert(path, 5, number, 1)
        if move_count > 0.9 * MOVES or point_count > 0.9 * POINTS:
            break
    return {"pen_points": points, "pen_moves": moves}


def pen_loss(pen: Pen, points: Tensor, moves: Tensor) -> Tensor:
    """Returns Eq. 2 for the pen: the negative log-likelihood of a batch's moves, divided by their maximum number."""
    state, seen = _teacher_forced(points, moves)
    following = moves.roll(-1, 1).flatten(0, 1)
    kinds, groups = moves.flatten(0, 1)[:, 4:].unbind(1)
    losses = pen(seen, state).loss(following[:, 4].long().clamp(min=0), following[:, :2] - state.position)
    mean: Tensor = (losses * ((kinds != END) & (groups != _PADDING))).mean()
    return mean


@torch.no_grad()
def _teacher_forced(points: Tensor, moves: Tensor) -> tuple[PenState, Tensor]:
    """Returns the pen's state and its view after each move."""
    position, is_down = moves[..., 2:4], moves[..., 4] == DRAW
    is_first = moves[..., 5] != moves[..., 5].roll(1, 1)
    last_move = (position - position.roll(1, 1)) * ~is_first[..., None]
    last_jump = (torch.arange(MOVES, device=moves.device) * ~is_down).cummax(1).values
    stroke_start = position.gather(1, last_jump[..., None].expand(-1, -1, 2))
    state = PenState(*(each.flatten(0, 1) for each in (position, last_move, is_down.float(), stroke_start)))
    own = (moves[..., 5, None] == points[:, None, :, 2]) & (points[:, None, :, 2] != _PADDING)
    to_ink = _to_each_move(points[..., :2], position, last_move, own & is_down[..., None]).cummin(1).values
    pens = torch.arange(len(state.position), device=moves.device).view(-1, MOVES, 1).expand_as(own)
    pairs = pens, points[:, None, :, :2].expand(-1, MOVES, -1, -1), to_ink, own
    return state, polar.view(state, *(each.flatten(0, 2) if static_shapes() else each[own] for each in pairs))


@fused
def _to_each_move(points: Tensor, position: Tensor, last_move: Tensor, inks: Tensor) -> Tensor:
    distance = polar.distance_to_segments(points[:, None], position[:, :, None], -last_move[:, :, None])
    return torch.where(inks, distance, FAR_INK)


def _groups(sketches: Sequence[Sketch], random: Random) -> Iterator[tuple[list[Floats], float]]:
    """Yields groups of strokes that one pen would draw, in pixels, each with the size of its sketch."""
    for sketch in sketches:
        size = float(np.sqrt(random.uniform(*SIZES) * np.exp(random.uniform(*np.log(SIZES)))))
        curved = hand.rounded(sketch).transformed(size * PAGE, 0, (PAGE, PAGE))
        strokes = curved.simplified(TOLERANCE, curved.point_count).strokes
        groups = connected(strokes)
        for index in random.permutation(len(groups)):
            yield [strokes[member] for member in groups[index]], size


def _path(strokes: Sequence[Floats], start: Floats, random: Random) -> Floats:
    """Returns each move's end, where the pen then really is, and its kind. The errors teach the pen to recover."""
    rows, here = [np.array([[*start, *start, JUMP]])], start
    for stroke in strokes:
        ends = hand.divided_stroke(stroke if len(stroke) > 1 else stroke.repeat(2, 0), LONGEST_MOVE)
        if (far := float(np.hypot(*(ends[0] - here)))) > EXACT_JUMP:
            rows.append(np.array([[*ends[0], *random.normal(ends[0], JUMP_ERROR * far), JUMP]]))
        error = np.minimum(PEN_ERROR, 0.1 * np.hypot(*np.gradient(ends, axis=0).T))[:, None] * random.uniform(0, 1.5)
        rows.append(np.column_stack([ends, random.normal(ends, error), np.arange(len(ends)) > 0]))
        here = ends[-1]
    return np.concatenate([*rows, [[*here, *here, END]]], dtype=np.float32)


def _as_line(stroke: Floats, size: float, random: Random) -> Floats:
    line = evenly_spaced(stroke)
    smoothing = random.uniform(0.1, 1) * min(MAX_SMOOTHING * size / polar.SPACING, len(line) / 15)
    line = _blurred(line, smoothing) + _wobble(len(line), 12, random) * random.uniform(0, MAX_DRIFT * size)
    line += _wobble(len(line), 1.5, random) * random.uniform(0, MAX_JITTER)
    kept = (_wobble(len(line), 1.5, random)[:, 0] < 2.4) | (len(line) < 12)
    kept[0] = True
    return np.asarray(line[kept], np.float32)


def _wobble(count: int, sigma: float, random: Random) -> Floats:
    """Returns smooth x, y noise with a standard deviation of 1."""
    margin = int(3 * sigma)
    noise = _blurred(random.standard_normal((count + 2 * margin, 2), np.float32), sigma)
    return noise[margin:-margin] * np.float32(np.sqrt(2 * np.sqrt(np.pi) * sigma))


def _blurred(points: Floats, sigma: float) -> Floats:
    size = (1, 2 * int(3 * sigma) + 1)
    return np.asarray(cv2.GaussianBlur(points, size, 0, sigmaY=sigma, borderType=cv2.BORDER_REPLICATE), np.float32)
