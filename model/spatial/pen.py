"""Sketches as absolute pen positions, and as ink on a grid.

Shapes: B sketches, T steps, K points sampled along a sketch, N segments, G cells per side.
Positions are x, y in the unit square.
"""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from photo2strokes.data_shards.sketches.stroke5 import DOWN, FINISHED, LIFTED, OFFSET_SCALE, ORIGIN
from photo2strokes.model.accelerate import fused

DRAW, JUMP, END = 0, 1, 2
PLACES = 512  # points that `render` samples along a sketch; enough for an unbroken line of eight pages' length
PEN_RADIUS = 1.5  # pixels


class PenPath(NamedTuple):
    """At each step the pen draws to a position, jumps to it, or has ended."""

    positions: Tensor
    """(B, T, 2)"""
    actions: Tensor
    """(B, T)"""

    @classmethod
    def from_stroke5(cls, points: Tensor) -> Self:
        state = points[..., 2:].argmax(-1)
        after_lift = F.pad(state[:, :-1], (1, 0), value=LIFTED) != DOWN
        actions = torch.where(state == FINISHED, END, torch.where(after_lift, JUMP, DRAW))
        return cls(ORIGIN + OFFSET_SCALE * points[..., :2].cumsum(1), actions)

    def real_steps(self) -> Tensor:
        """Returns a (B, T) mask that is true up to and including the step that ends a sketch."""
        return before(self.actions, DRAW) != END

    def stroke5(self) -> Tensor:
        goes_on = F.pad(self.actions[:, 1:], (0, 1), value=END) == DRAW
        ended = self.actions == END
        state = torch.where(ended, FINISHED, torch.where(goes_on, DOWN, LIFTED))
        offsets = (self.positions - before(self.positions, ORIGIN)) / OFFSET_SCALE * ~ended[..., None]
        return torch.cat([offsets, F.one_hot(state, 3)], -1)


def before(sequence: Tensor, first: float) -> Tensor:
    """Returns the sequence shifted one step later, with `first` at the start."""
    return torch.cat([torch.full_like(sequence[:, :1], first), sequence[:, :-1]], 1)


def centres(side: int, device: torch.device) -> Tensor:
    return (torch.arange(side, device=device) + 0.5) / side


def render(path: PenPath, side: int) -> Tensor:
    """Renders paths as (B, 1, side, side) ink from 0 to 1, with a gradient for every point.

    The pen's kernel is separable in x and y, so one matmul splats all the sampled points.
    """
    positions, actions = path
    starts = before(positions, ORIGIN)
    moves = positions - starts
    with torch.no_grad():
        lengths_BT = moves.norm(dim=-1) * (actions == DRAW)
        ends_BT = lengths_BT.cumsum(1)
        along_BK = ends_BT[:, -1:] * centres(PLACES, positions.device)
        step_BK = torch.searchsorted(ends_BT, along_BK).clamp(max=positions.shape[1] - 1)
        fraction_BK = 1 - (ends_BT.gather(1, step_BK) - along_BK) / lengths_BT.gather(1, step_BK).clamp(min=1e-6)
    start_BK2, move_BK2 = torch.cat([starts, moves], -1).take_along_dim(step_BK[..., None], 1).chunk(2, -1)
    points_BK2 = start_BK2 + fraction_BK[..., None] * move_BK2
    density: Tensor = _splat(points_BK2, side) * (ends_BT[:, -1, None, None] * side / PLACES)
    return density.tanh()[:, None]


@fused
def _splat(points_BK2: Tensor, side: int) -> Tensor:
    radii = side / PEN_RADIUS  # pen radii per page width
    away = (radii * points_BK2)[..., None] - radii * centres(side, points_BK2.device)
    across, down = torch.addcmul(away.new_ones(()), away, away, value=-1).relu_().square().unbind(2)
    density: Tensor = down.mT @ across
    return density


@fused
def segment_ink(starts: Tensor, ends: Tensor, centres: Tensor) -> Tensor:
    """Returns (N, G, G) ink: 1 on each segment, falling to 0 at 1.25 cells from it. `centres` are the cells'."""
    sharpness = (len(centres) / 1.25) ** 2
    starts_N21, move_N21 = starts.unsqueeze(2), (ends - starts).unsqueeze(2)
    from_start_N2G = centres - starts_N21
    along_N2G = from_start_N2G * (move_N21 / (move_N21 * move_N21).sum(1, keepdim=True).add_(1e-6 / sharpness))
    (x, y), (along_x, along_y) = from_start_N2G.chunk(2, 1), along_N2G.chunk(2, 1)
    move_x, move_y = move_N21.chunk(2, 1)
    t = (along_x + along_y.mT).clamp_(0, 1)
    aside_x, aside_y = torch.addcmul(x, t, move_x, value=-1), torch.addcmul(y.mT, t, move_y, value=-1)
    return torch.rsub(aside_x.mul_(aside_x).addcmul_(aside_y, aside_y), 1, alpha=sharpness).relu_()
