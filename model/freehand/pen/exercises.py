"""The pen's training data: people's strokes, and their guide lines, which are the strokes with the hand taken out.

Drawing the strokes from those lines teaches the pen to put the hand back in.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch import Tensor

from photo2strokes.data_shards.loading.batches import Arrays
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Floats, Sketch
from photo2strokes.model.accelerate import fused, static_shapes
from photo2strokes.model.freehand.pen import polar
from photo2strokes.model.freehand.pen.groups import WAITING_GAP, connected, evenly_spaced
from photo2strokes.model.freehand.pen.guides import guide_lines
from photo2strokes.model.freehand.pen.network import DRAW, END, JUMP, Pen, choice_of
from photo2strokes.model.freehand.pen.polar import FAR_INK, PAGE, PenState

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
PADDING = -1


def exercises(sketches: Sequence[Sketch], random: Random, strength: float = 1.0) -> Arrays:
    """Returns one row of a batch. `strength` is that of `guide_lines`.

    `pen_points` is (POINTS, 3): x, y and the group. `pen_moves` is (MOVES, 6): where a move should end, where the
    pen then really is, the kind, and the group. A group's first move only places the pen.
    """
    points, moves = np.full((POINTS, 3), PADDING, np.float32), np.full((MOVES, 6), PADDING, np.float32)
    point_count = move_count = 0
    for number, (strokes, lines) in enumerate(_shares(sketches, random, strength)):
        path = _path(strokes, lines.min(0) - WAITING_GAP, random)
        if point_count + len(lines) <= POINTS and move_count + len(path) <= MOVES:
            points[point_count : (point_count := point_count + len(lines))] = np.insert(lines, 2, number, 1)
            moves[move_count : (move_count := move_count + len(path))] = np.insert(path, 5, number, 1)
        if move_count > 0.9 * MOVES or point_count > 0.9 * POINTS:
            break
    return {"pen_points": points, "pen_moves": moves}


class Moves(NamedTuple):
    """Moves that were made, and what the pen knew before each."""

    state: PenState
    seen: Tensor
    kinds: Tensor
    moves: Tensor
    is_real: Tensor
    """False for padding."""

    def at(self, indices: Tensor) -> "Moves":
        return Moves(PenState(*(field[indices] for field in self.state)), *(field[indices] for field in self[1:]))

    def chosen(self) -> Tensor:
        """Returns each move as a one-hot vector over the pen's choices."""
        choices = torch.arange(2 * polar.BINS + 1, device=self.kinds.device)
        return (choice_of(self.kinds, self.moves)[:, None] == choices).float()


def loss(pen: Pen, taught: Moves) -> Tensor:
    """Returns Eq. 2 for the pen: the negative log-likelihood of a batch's moves, divided by their maximum number."""
    mean: Tensor = (pen(taught.seen, taught.state).loss(taught.kinds, taught.moves) * taught.is_real).mean()
    return mean


@torch.no_grad()
def replayed(points: Tensor, moves: Tensor) -> Moves:
    """Takes the pen along rows of moves, as `exercises` gives them, and returns the move that follows each."""
    position, kinds, groups = moves[..., 2:4], moves[..., 4], moves[..., 5]
    steps, is_down = torch.arange(moves.shape[1], device=moves.device), kinds == DRAW
    is_first = (groups != groups.roll(1, 1)) | (steps == 0)
    last_move = (position - position.roll(1, 1)) * ~is_first[..., None]
    stroke_start = position.gather(1, (steps * ~is_down).cummax(1).values[..., None].expand(-1, -1, 2))
    ink = (last_move.norm(dim=2) * is_down).cumsum(1)
    ink = ink - (ink * is_first).cummax(1).values
    state = PenState(*(each.flatten(0, 1) for each in (position, last_move, is_down.float(), stroke_start, ink)))
    is_real = (kinds != END) & (groups != PADDING)
    own = (groups[..., None] == points[:, None, :, 2]) & (groups != PADDING)[..., None]
    to_ink = _to_each_move(points[..., :2], position, last_move, own & is_down[..., None]).cummin(1).values
    following = moves.roll(-1, 1).flatten(0, 1)
    seen = _views(state, points, to_ink, own)
    return Moves(state, seen, following[:, 4].long().clamp(min=0), following[:, :2] - state.position, is_real.flatten())


@fused
def _views(state: PenState, points: Tensor, to_ink: Tensor, own: Tensor) -> Tensor:
    pens = torch.arange(len(state.position), device=own.device).view(len(own), -1, 1).expand_as(own)
    pairs = pens, points[:, None, :, :2].expand(-1, own.shape[1], -1, -1), to_ink, own
    return polar.view(state, *(each.flatten(0, 2) if static_shapes() else each[own] for each in pairs))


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
