"""The pen's training data: people's strokes, and their guide lines, which are the strokes with the hand taken out.

Drawing the strokes from those lines teaches the pen to put the hand back in.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch import Tensor

from photo2strokes.data_shards.loading.batches import Arrays
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch
from photo2strokes.model.accelerate import fused, static_shapes
from photo2strokes.model.freehand import polar
from photo2strokes.model.freehand.groups import connected, evenly_spaced, pen_start
from photo2strokes.model.freehand.guides import guide_lines
from photo2strokes.model.freehand.pen import DRAW, END, JUMP, Pen
from photo2strokes.model.freehand.polar import FAR_INK, PAGE, PenState

Random = np.random.Generator

MOVES, POINTS = 192, 1024  # in one row of a batch, which holds as many groups of strokes as fit
SIZES, SMALL_SIZES, SMALL_CHANCE = (0.7, 1.2), (0.15, 0.7), 0.4  # of a sketch, in pages; small ones teach details
TOLERANCE, LONGEST_MOVE = 0.45, 36.0  # pixels
WHOLE_CHANCE, PIECE_POINTS = 0.4, (10, 170)  # other groups are cut up, as a photo's lines are
CUT_SPACING, MIN_RUN = 4.0, 4  # pixels between the places where a stroke may be cut, and the fewest that are kept
MAX_OFF_LINE = 20.0  # pixels; a stroke this far from every guide line is left out
CROSSING = 7  # points; a stroke with fewer beside another group's lines only crosses them
PEN_ERROR, JUMP_ERROR = 1.0, 0.06  # in pixels, and as a fraction of the jump
EXACT_JUMP = 24.0  # a longer jump lands roughly, and a second one corrects it
_PADDING = -1


def exercises(sketches: Sequence[Sketch], random: Random, strength: float = 1.0) -> Arrays:
    """Returns one row of a batch. `strength` is that of `guide_lines`.

    `pen_points` is (POINTS, 3): x, y and the group. `pen_moves` is (MOVES, 6): where a move should end, where the
    pen then really is, the kind, and the group. A group's first move only places the pen.
    """
    points, moves = np.full((POINTS, 3), _PADDING, np.float32), np.full((MOVES, 6), _PADDING, np.float32)
    point_count = move_count = 0
    for number, (strokes, lines) in enumerate(_shares(sketches, random, strength)):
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
    ink = (last_move.norm(dim=2) * is_down).cumsum(1)
    ink = ink - (ink * is_first).cummax(1).values
    state = PenState(*(each.flatten(0, 1) for each in (position, last_move, is_down.float(), stroke_start, ink)))
    own = (moves[..., 5, None] == points[:, None, :, 2]) & (points[:, None, :, 2] != _PADDING)
    to_ink = _to_each_move(points[..., :2], position, last_move, own & is_down[..., None]).cummin(1).values
    pens = torch.arange(len(state.position), device=moves.device).view(-1, MOVES, 1).expand_as(own)
    pairs = pens, points[:, None, :, :2].expand(-1, MOVES, -1, -1), to_ink, own
    return state, polar.view(state, *(each.flatten(0, 2) if static_shapes() else each[own] for each in pairs))


@fused
def _to_each_move(points: Tensor, position: Tensor, last_move: Tensor, inks: Tensor) -> Tensor:
    distance = polar.distance_to_segments(points[:, None], position[:, :, None], -last_move[:, :, None])
    return torch.where(inks, distance, FAR_INK)


def _shares(sketches: Sequence[Sketch], random: Random, strength: float) -> Iterator[tuple[list[Floats], Floats]]:
    """Yields the strokes that one pen would draw, and the points of their guide lines, in pixels."""
    for sketch in sketches:
        size = random.uniform(*(SMALL_SIZES if random.random() < SMALL_CHANCE else SIZES))
        sized = sketch.transformed(size * PAGE, 0, (PAGE, PAGE))
        strokes = sized.simplified(TOLERANCE, sized.point_count).strokes
        if lines := guide_lines(strokes, random, strength):
            groups = _matched(strokes, [np.concatenate([lines[n] for n in group]) for group in connected(lines)])
            for own, points in (groups[index] for index in random.permutation(len(groups))):
                fits = len(points) < POINTS / 2 and sum(map(len, own)) < MOVES / 2
                yield from [(own, points)] if fits and random.random() < WHOLE_CHANCE else _pieces(own, points, random)


def _matched(strokes: Sequence[Floats], groups: Sequence[Floats]) -> list[tuple[list[Floats], Floats]]:
    """Gives each stroke to the group of lines that it follows. Groups that share a stroke become one."""
    points, owners = np.concatenate(groups), np.repeat(range(len(groups)), list(map(len, groups)))
    tree, follows = KDTree(points), np.zeros((len(strokes), len(groups)), bool)
    for row, stroke in zip(follows, strokes, strict=True):
        distances, nearest = tree.query(evenly_spaced(stroke))
        if np.median(distances) < MAX_OFF_LINE:
            counts = np.bincount(owners[nearest], minlength=len(groups))
            row[:] = counts >= min(CROSSING, counts.max())
    count, merged = connected_components(follows.T @ follows)
    members = [np.flatnonzero(follows[:, merged == label].any(1)).tolist() for label in range(count)]
    return [
        ([strokes[n] for n in own], points[merged[owners] == label]) for label, own in enumerate(members) if len(own)
    ]


def _pieces(strokes: Sequence[Floats], lines: Floats, random: Random) -> Iterator[tuple[list[Floats], Floats]]:
    """Cuts a group's lines into pieces, and yields each with the parts of the strokes that follow it."""
    low, high = np.log(PIECE_POINTS)
    cuts = np.exp(random.uniform(low, high, len(lines))).astype(int).cumsum()
    cuts = cuts[cuts <= len(lines) - PIECE_POINTS[0]]
    tree, parts = KDTree(lines), [list[Floats]() for _ in range(len(cuts) + 1)]
    revisited = set[int]()  # by one stroke; the pen would learn a lift there that the hand never made
    for stroke in strokes:
        points = hand.divided_stroke(stroke, CUT_SPACING)
        owners = cuts.searchsorted(tree.query(points)[1], "right")
        changes = np.flatnonzero(np.diff(owners)) + 1
        runs = zip(owners[[0, *changes]].tolist(), np.split(points, changes), strict=True)
        kept = [(owner, run) for owner, run in runs if len(run) >= min(MIN_RUN, len(points))]  # others only cross
        revisited |= {owner for owner, count in Counter(owner for owner, _ in kept).items() if count > 1}
        for owner, run in kept:
            parts[owner].append(run)
    for number, (own, piece) in enumerate(zip(parts, np.split(lines, cuts), strict=True)):
        if own and number not in revisited:
            yield list(Sketch(tuple(own)).simplified(TOLERANCE, sum(map(len, own))).strokes), piece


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
