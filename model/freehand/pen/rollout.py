"""Runs many pens at once, each over its own lines. Shapes: N pens, with at most P points and T moves each."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from photo2strokes.data_shards.sketches.sketch import Floats
from photo2strokes.model.accelerate import fused, static_shapes
from photo2strokes.model.freehand.pen import polar
from photo2strokes.model.freehand.pen.groups import WAITING_GAP
from photo2strokes.model.freehand.pen.network import DRAW, END, JUMP, Pen
from photo2strokes.model.freehand.pen.polar import FAR_INK, SPACING, PenState

TEMPERATURE = 0.4  # the default, at which D_S judges the pen
MIN_MOVES, MOVES_PER_POINT = 12, 0.8  # a pen is stopped after this many moves, several times what a person needs


def most_moves(points: int) -> int:
    return MIN_MOVES + int(MOVES_PER_POINT * points)


def padded(groups: Sequence[Floats], length: int) -> Floats:
    """Returns (N, length, 3): x, y, and 1 for each of a pen's points or 0 for padding. Further points are left out."""
    rows = np.stack([np.resize(points, (length, 2)) for points in groups])
    return np.dstack([rows, np.arange(length) < np.c_[list(map(len, groups))]]).astype(np.float32)


@torch.no_grad()
def rollout(pen: Pen, lines: Tensor, uniform: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """Returns the paths, as (N, 1 + T, 3) of x, y and the kind of move, and the length of line that each left undrawn.

    `lines` is from `padded`, and `uniform` is (N, T, NOISE_PER_MOVE). A path's first row only places the pen.
    """
    position, active = lines[..., :2].amin(1) - WAITING_GAP, torch.arange(len(lines), device=lines.device)
    limits, zero = MIN_MOVES + MOVES_PER_POINT * lines[..., 2].sum(1), torch.zeros_like(position[:, 0])
    state, undrawn = PenState(position, 0 * position, zero, position.clone(), zero.clone()), zero.clone()
    pens, points = active[:, None].expand(lines.shape[:2]).flatten(), lines.flatten(0, 1)
    if not static_shapes():
        pens, points = pens[points[:, 2] > 0], points[points[:, 2] > 0]
    to_ink, going = torch.full_like(points[:, 0], FAR_INK), zero == 0
    paths = position.new_full((len(lines), 1 + uniform.shape[1], 3), END)
    paths[:, 0] = torch.cat([position, torch.full_like(position[:, :1], JUMP)], 1)
    for step in range(1, paths.shape[1]):
        kinds, state, to_ink = _move(pen, state, pens, points, to_ink, uniform[active, step - 1], going, temperature)
        paths[active, step] = torch.cat([state.position, kinds[:, None]], 1)
        going = (kinds != END) & (step + 1 <= limits[active])
        if not static_shapes() and not going.all():  # finished pens drop out
            stays = going[pens]
            undrawn.index_add_(0, active[pens], to_ink * ~stays)
            pens, points, to_ink = (going.cumsum(0) - 1)[pens[stays]], points[stays], to_ink[stays]
            active, state, going = active[going], PenState(*(field[going] for field in state)), going[going]
            if not len(active):
                break
    return paths, undrawn.index_add_(0, active[pens], to_ink * points[:, 2]) * (SPACING / FAR_INK)


@fused
def _move(
    pen: Pen,
    state: PenState,
    pens: Tensor,
    points: Tensor,
    to_ink: Tensor,
    uniform: Tensor,
    going: Tensor,
    temperature: float,
) -> tuple[Tensor, PenState, Tensor]:
    """Returns the kind of each pen's next move, and the pen's state and each point's distance to its ink after it."""
    seen = polar.view(state, pens, points[:, :2], to_ink, points[:, 2])
    kinds, moves = pen.preferred(pen(seen, state), seen, state).sample(uniform, temperature)
    kinds = kinds.where(going, END)
    is_down, position = kinds == DRAW, state.position + moves
    to_move = polar.distance_to_segments(points[:, :2], state.position[pens], moves[pens])
    stroke_start = torch.where(is_down[:, None], state.stroke_start, position)
    state = PenState(position, moves, is_down.float(), stroke_start, state.ink + moves.norm(dim=1) * is_down)
    return kinds, state, torch.where(is_down[pens], torch.minimum(to_ink, to_move), to_ink)
