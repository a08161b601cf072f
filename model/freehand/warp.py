"""How far a hand's lines stray from a photo's: a smooth random warp of the page, whose size Eq. 3 teaches.

People's errors of proportion are shared by neighbouring lines, which a pen that sees only its own cannot imitate.
D_S compares short stretches of drawn lines with the sketches', and Cycle+ pulls the lines back to the photo.
"""

import math

import torch
from torch import Tensor, nn

from photo2strokes.model.freehand.pen.network import DRAW, JUMP
from photo2strokes.model.freehand.pen.polar import PAGE
from photo2strokes.model.noise import Noise

FREQUENCIES, WAVES = (5.0, 12.0), 4  # each band's typical radians per page, and its number of sine waves
NOISE_SHAPE = (len(FREQUENCIES), WAVES, 5)
HEIGHTS = (60.0, 40.0)  # of each band, in pixels, at an amplitude of 1. Learnt apart, the long waves stay at 0
FIRST_AMPLITUDE = 0.004  # at 0 it would have no gradient
STRETCHES, POINTS, STEP = 16, 8, 16.0  # for each sample; of a stretch; pixels between those
STRETCH_LENGTH, MAX_GAP = (POINTS - 1) * STEP, 24.0
BLUR = 1.2  # pixels of noise, or D_S would tell sketches by their being stored as polygons


class Warp(nn.Module):
    frequencies: Tensor
    heights: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.tensor(FREQUENCIES)[:, None, None] / PAGE, persistent=False)
        self.register_buffer("heights", torch.tensor(HEIGHTS)[:, None, None], persistent=False)
        self.amplitude = nn.Parameter(torch.tensor([FIRST_AMPLITUDE]))

    def forward(self, points: Tensor, noise: Tensor) -> Tensor:
        """Returns how far each of (..., points, 2) moves, in pixels, given Gaussian noise of (..., *NOISE_SHAPE)."""
        waves, heights, phases = noise.split(2, -1)
        angles = points @ (waves * self.frequencies).flatten(-3, -2).mT + 100 * phases.flatten(-3, -2).mT
        heights = heights * self.amplitude * self.heights * math.sqrt(2 / WAVES)
        moves: Tensor = angles.sin() @ heights.flatten(-3, -2)
        return moves

    def variance(self) -> Tensor:
        """Returns the expected square of a point's movement along each axis."""
        return (self.heights * self.amplitude).square().sum()


class StretchDiscriminator(nn.Sequential):
    """The part of D_S that judges stretches of line, by their directions and their turns."""

    def __init__(self, width: int) -> None:
        hidden = nn.Linear(4 * POINTS - 6, width), nn.LeakyReLU(0.2), nn.Linear(width, width), nn.LeakyReLU(0.2)
        super().__init__(*hidden, nn.Linear(width, 1))

    def forward(self, stretches: Tensor) -> Tensor:
        x, y = stretches.diff(dim=-2).unbind(-1)
        angles = torch.atan2(y, x)
        turns = (8 * ((angles.diff() + torch.pi) % (2 * torch.pi) - torch.pi)).asinh()
        features = torch.cat([(4 * angles).cos(), (2 * angles).cos(), turns.abs(), turns], -1)
        logits: Tensor = super().forward(features)  # type: ignore[no-untyped-call]
        return logits


def stretches(places: Tensor, kinds: Tensor, noise: Noise) -> Tensor:
    """Returns (rows, STRETCHES, POINTS, 2) from rows of moves, across small gaps. Without a long line, it is noise."""
    lengths = (places - places.roll(1, 1)).norm(dim=2)
    goes_on = (kinds == DRAW) | ((kinds == JUMP) & (kinds.roll(1, 1) == DRAW) & (lengths <= MAX_GAP))
    lengths = lengths * goes_on
    passed = lengths.cumsum(1)
    line_ends = passed.where(~goes_on, passed[:, -1:]).flip(1).cummin(1).values.flip(1)
    room = (line_ends - passed + lengths - STRETCH_LENGTH).clamp(min=0).minimum(lengths)  # to begin in, on each move
    offered = room.cumsum(1)
    chosen = noise.uniform(STRETCHES) * offered[:, -1:]
    first = torch.searchsorted(offered, chosen).clamp(max=kinds.shape[1] - 1)
    starts = chosen + (passed - lengths - offered + room).gather(1, first)
    along = (starts[..., None] + STEP * torch.arange(POINTS, device=places.device)).flatten(1)
    moves = torch.searchsorted(passed, along).clamp(max=kinds.shape[1] - 1)
    short = ((passed.gather(1, moves) - along) / lengths.gather(1, moves).clamp(min=1e-3)).clamp(0, 1)[..., None]
    ends, beginnings = (each.gather(1, moves[..., None].expand(-1, -1, 2)) for each in (places, places.roll(1, 1)))
    found = ends.lerp(beginnings, short) * (offered[:, -1:, None] > 0)
    blurred: Tensor = found.view(-1, STRETCHES, POINTS, 2) + BLUR * noise.normal(STRETCHES, POINTS, 2)
    return blurred
