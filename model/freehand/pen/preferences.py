"""The pen's preferences among moves, which D_S and Cycle+ teach on the pen's own drawings.

Eq. 2 teaches it only on sketches' guide lines, and with a person's last move in place of its own. On a photo's lines it
drifts from the hand. So D_S judges each move by a few features, and the pen learns a weight for each of them.
Shapes: N pens, each with 2 · BINS + 1 choices, as in `NextMove.logits`.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from photo2strokes.model.freehand.pen import polar
from photo2strokes.model.freehand.pen.polar import ANGLES, RINGS, PenState

SIZES = (2 * RINGS, ANGLES, ANGLES, 2 * 3)
"""A jump's or a line's length; a line's turn; its direction; and `of_bins` for a jump and for a line."""
FEATURES = sum(SIZES)
UNIT, MAX_DISTANCE, SOFTNESS = 10.0, 30.0, 2.5  # pixels; the last is that of the minimum over the lines


class MoveFeatures(NamedTuple):
    """Describes each pen's possible moves. Ending has no features."""

    turns: Tensor
    """(N, ANGLES): each direction's angle from the last move's, in bins."""
    is_down: Tensor
    """(N, 1)"""
    of_bins: Tensor
    """(N, 3, BINS): the distance to any line and to an undrawn one, and how much of the line on the way has ink."""

    @property
    def to_lines(self) -> Tensor:
        """Each bin's distance to the lines, in pixels."""
        return UNIT * self.of_bins[:, 0]

    @property
    def to_undrawn(self) -> Tensor:
        return UNIT * self.of_bins[:, 1]

    def mean(self, probabilities: Tensor) -> Tensor:
        """Returns (N, FEATURES): their expected values, given each choice's probability."""
        moves = probabilities[:, :-1].unflatten(1, (2, ANGLES, RINGS))
        directions = moves[:, 1].sum(2)
        turns = torch.zeros_like(directions).scatter(1, self.turns, directions) * self.is_down
        return torch.cat(
            [moves.sum(2).flatten(1), turns, directions, (moves.flatten(2) @ self.of_bins.mT).flatten(1)], 1
        )

    def scores(self, weights: Tensor) -> Tensor:
        """Returns the weighted sum of each choice's features."""
        length, turn, direction, of_bins = weights.split(SIZES)
        angles = F.pad((direction + turn[self.turns] * self.is_down)[:, None], (0, 0, 1, 0))
        moves = (length.view(2, 1, RINGS) + angles[..., None]).flatten(2) + of_bins.view(2, -1) @ self.of_bins
        return F.pad(moves.flatten(1), (0, 1))


class Preferences(nn.Module):
    nearness: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(FEATURES))
        centres = polar.from_polar(torch.cartesian_prod(torch.arange(ANGLES), torch.arange(RINGS)) + 0.5)
        distances = (centres[:, None] - centres).norm(dim=2).clamp(max=2 * MAX_DISTANCE)
        self.register_buffer("nearness", (-distances / SOFTNESS).exp(), persistent=False)

    def forward(self) -> Tensor:
        """Returns the weights. Those of `of_bins` can only be charges, with a straight-through gradient.

        Guide lines are made to differ from the strokes, so people seem to stray and retrace more than they do.
        """
        return self.weights - F.pad(self.weights[-SIZES[-1] :].detach().relu(), (sum(SIZES[:-1]), 0))

    def features(self, seen: Tensor, state: PenState) -> MoveFeatures:
        amounts = seen[..., :2].expm1().movedim(-1, 1)
        nearness = amounts.flatten(2).clamp(max=1) @ self.nearness
        distances = (-SOFTNESS * (nearness + 1e-9).log()).clamp(0, MAX_DISTANCE) / UNIT
        lines, undrawn = amounts.cumsum(3).flatten(2).split(1, 1)
        turns = (torch.arange(ANGLES, device=seen.device) - polar.to_polar(state.last_move)[:, :1].long()) % ANGLES
        return MoveFeatures(turns, state.is_down[:, None], torch.cat([distances, (lines - undrawn) / (lines + 1)], 1))


def move_discriminator() -> nn.Module:
    """Builds the part of D_S that judges a move by its features. It begins with no opinion."""
    layer = nn.Linear(FEATURES, 1, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
