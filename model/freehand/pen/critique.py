"""Lets the pen draw during a training step, and samples from that and from the sketches what D_S and Cycle+ judge.

Nothing here has a gradient. Shapes: B rows of a batch.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from photo2strokes.model.freehand import warp
from photo2strokes.model.freehand.pen.exercises import PADDING, Moves, replayed
from photo2strokes.model.freehand.pen.network import END, NOISE_PER_MOVE, NextMove, Pen
from photo2strokes.model.freehand.pen.rollout import TEMPERATURE, rollout
from photo2strokes.model.noise import Noise

PENS, POINTS, MOVES = 4, 160, 28  # of each row; of each pen, at most; likewise
OWN_MOVES, PEOPLES_MOVES = 48, 128  # that are judged, in each row


class Samples(NamedTuple):
    peoples_moves: Moves
    own_moves: Moves
    next_moves: NextMove
    """What the pen could have done in place of each of its own, before its preferences."""
    peoples_stretches: Tensor
    own_stretches: Tensor


@torch.no_grad()
def sampled(pen: Pen, lines: Tensor, taught: Moves, peoples_paths: Tensor, noise: Noise) -> Samples:
    """`lines` is (B, PENS, POINTS, 3), and `peoples_paths` is the batch's `pen_moves`, which gave `taught`."""
    rows, lines = len(lines), lines.flatten(0, 1)
    paths, _ = rollout(pen, lines, noise.uniform(PENS, MOVES, NOISE_PER_MOVE).flatten(0, 1), TEMPERATURE)
    paths = F.pad(paths, (0, 0, 0, 1), value=END)  # so that a pen that was stopped ends too
    places, kinds = paths.split(2, 2)
    points = torch.cat([lines[..., :2], PADDING * (1 - lines[..., 2:])], 2)
    drawn = replayed(points, torch.cat([places, places, kinds, 0 * kinds], 2))
    own = drawn.at(_free_choices(drawn, noise.uniform(OWN_MOVES)))
    return Samples(
        taught.at(_free_choices(taught, noise.uniform(PEOPLES_MOVES))),
        own,
        pen(own.seen, own.state),
        warp.stretches(peoples_paths[..., :2], peoples_paths[..., 4], noise),
        warp.stretches(places.reshape(rows, -1, 2), kinds.reshape(rows, -1), noise),
    )


def _free_choices(moves: Moves, uniform: Tensor) -> Tensor:
    """Returns the indices of random moves in each row. How often a pen starts and ends is up to its lines."""
    is_free = moves.is_real & (moves.kinds != END) & (moves.state.last_move != 0).any(1)
    counts = is_free.view(len(uniform), -1).cumsum(1).float()
    picks = torch.searchsorted(counts, uniform * counts[:, -1:], right=True).clamp(max=counts.shape[1] - 1)
    return (picks + counts.shape[1] * torch.arange(len(picks), device=picks.device)[:, None]).flatten()
