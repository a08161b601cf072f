"""The pen's preferences among moves, which D_S and Cycle+ teach on the pen's own drawings.

Eq. 2 teaches it only on sketches' guide lines, and with a person's last move in place of its own. On a photo's lines it
drifts from the hand. So D_S judges each move by a few features, and the pen learns a weight for each of them.
Shapes: N pens, each with 2 · BINS + 1 choices, as in `NextMove.logits`.
"""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from photo2strokes.model.freehand.pen import polar
from photo2strokes.model.freehand.pen.polar import ANGLES, RINGS, PenState

SIZES = (2 * RINGS, ANGLES, ANGLES, 2, 1)
"""The features: a jump's or a line's length, a line's direction, its turn, retracing, and moving when all is drawn."""
FEATURES = sum(SIZES)


class MoveFeatures(NamedTuple):
    """Describes each pen's possible moves. Ending has no features."""

    turns: Tensor
    """(N, ANGLES): each direction's angle from the last move's, in bins."""
    is_down: Tensor
    """(N, 1)"""
    retraced: Tensor
    """(N, 1, ANGLES, RINGS): the share of the line on the way to each bin that has ink already."""
    is_finished: Tensor
    """(N, 1): near 1 if no line is far from the ink."""

    @classmethod
    def of(cls, seen: Tensor, state: PenState) -> Self:
        heading = polar.to_polar(state.last_move)[:, :1].long()
        lines, undrawn, far = seen[..., : polar.FAR + 1].expm1().cumsum(2).unbind(-1)
        return cls(
            (torch.arange(ANGLES, device=seen.device) - heading) % ANGLES,
            state.is_down[:, None],
            ((lines - undrawn) / (lines + 1))[:, None],
            (-far[..., -1].sum(1, keepdim=True)).exp(),
        )

    def mean(self, probabilities: Tensor) -> Tensor:
        """Returns (N, FEATURES): their expected values, given each choice's probability."""
        moves = probabilities[:, :-1].unflatten(1, (2, ANGLES, RINGS))
        directions = moves[:, 1].sum(2)
        turns = torch.zeros_like(directions).scatter(1, self.turns, directions) * self.is_down
        needless = self.is_finished * moves.sum((1, 2, 3))[:, None]
        return torch.cat([moves.sum(2).flatten(1), directions, turns, (moves * self.retraced).sum((2, 3)), needless], 1)

    def scores(self, weights: Tensor) -> Tensor:
        """Returns the weighted sum of each choice's features."""
        length, direction, turn, retracing, needless = weights.split(SIZES)
        of_lines = F.pad((direction + turn[self.turns] * self.is_down)[:, None], (0, 0, 1, 0))[..., None]
        moves = length.view(2, 1, RINGS) + of_lines + retracing.view(2, 1, 1) * self.retraced
        return F.pad(moves.flatten(1) + needless * self.is_finished, (0, 1))


def move_discriminator() -> nn.Module:
    """Builds the part of D_S that judges a move by its features. It begins with no opinion."""
    layer = nn.Linear(FEATURES, 1, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
