"""Sketches as absolute pen positions, and as ink on a grid.

Shapes: B sketches, T steps, K places along a sketch. Positions are x, y in the unit square.
"""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from photo2strokes.data_shards.stroke5 import DOWN, FINISHED, LIFTED, OFFSET_SCALE, ORIGIN

DRAW, JUMP, END = 0, 1, 2
PLACES = 512  # at which `render` puts the pen down; enough for an unbroken line of eight pages' length


class Path(NamedTuple):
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
        """(B, T): true up to and with the step that ends a sketch."""
        return before(self.actions, DRAW) != END

    def stroke5(self) -> Tensor:
        goes_on = F.pad(self.actions[:, 1:], (0, 1), value=END) == DRAW
        ended = self.actions == END
        state = torch.where(ended, FINISHED, torch.where(goes_on, DOWN, LIFTED))
        offsets = (self.positions - before(self.positions, ORIGIN)) / OFFSET_SCALE * ~ended[..., None]
        return torch.cat([offsets, F.one_hot(state, 3)], -1)


def before(sequence: Tensor, first: float) -> Tensor:
    """What each step's predecessor holds."""
    return torch.cat([torch.full_like(sequence[:, :1], first), sequence[:, :-1]], 1)


def centres(side: int, device: torch.device) -> Tensor:
    return (torch.arange(side, device=device) + 0.5) / side


def render(path: Path, side: int) -> Tensor:
    """(B, 1, side, side) ink from 0 to 1, with a gradient for every point.

    A round pen is a product of two bells, so all its dabs add up in one matrix product.
    """
    positions, actions = path
    starts = before(positions, ORIGIN)
    moves = positions - starts
    with torch.no_grad():
        lengths_BT = moves.norm(dim=-1) * (actions == DRAW)
        ends_BT = lengths_BT.cumsum(1)
        along_BK = ends_BT[:, -1:] * centres(PLACES, positions.device)
        step_BK = torch.searchsorted(ends_BT, along_BK).clamp(max=positions.shape[1] - 1)
        share_BK = 1 - (ends_BT.gather(1, step_BK) - along_BK) / lengths_BT.gather(1, step_BK).clamp(min=1e-6)
    start_BK2, move_BK2 = torch.cat([starts, moves], -1).take_along_dim(step_BK[..., None], 1).chunk(2, -1)
    away = ((start_BK2 + share_BK[..., None] * move_BK2)[..., None] - centres(side, positions.device)) * side
    across, down = (1 - away.square() / 2.25).relu().square().unbind(2)
    density: Tensor = down.mT @ across * (ends_BT[:, -1, None, None] * side / PLACES)
    return density.tanh()[:, None]


def segment_ink(starts: Tensor, ends: Tensor, side: int) -> Tensor:
    """(..., side, side): 1 on the segment, falling to 0 at a cell and a quarter from it."""
    grid, reach = centres(side, starts.device), side / 1.25
    move_x, move_y = (reach * (ends - starts))[..., None, None].unbind(-3)
    x, y = reach * (grid - starts[..., :1])[..., None, :], reach * (grid - starts[..., 1:])[..., None]
    inverse = 1 / (move_x.square() + move_y.square() + 1e-6)
    share = (x * (move_x * inverse) + y * (move_y * inverse)).clamp_(0, 1)
    aside_x, aside_y = torch.addcmul(x, share, move_x, value=-1), torch.addcmul(y, share, move_y, value=-1)
    return aside_x.square_().addcmul_(aside_y, aside_y).neg_().add_(1).relu_()
