"""G_S's pen: from its view of the lines it jumps, draws or ends, to a bin and a place within that bin.

Its layers are circular convolutions over the angles, so what it learns in one direction holds in all, and few
sketches teach it. It also sees each angle itself, so a hand may prefer some. Shapes: N pens.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from photo2strokes.model.accelerate import reduced_precision
from photo2strokes.model.freehand.pen import polar
from photo2strokes.model.freehand.pen.polar import ANGLES, BIN_CHANNELS, BINS, RINGS, PenState
from photo2strokes.model.freehand.pen.preferences import Preferences

JUMP, DRAW, END = range(3)
NOISE_PER_MOVE = 3
MIN_ODDS = 0.15  # of a kind of move, against the likeliest
MAX_LEFT, MAX_SHARE_LEFT = 4, 0.06  # a pen may not end while more of its points lie far from its ink
RULED_OUT = -1e4  # a logit; an infinite one would have no gradient
_HARMONICS = (1, 2, 3, 4)
_DILATIONS = (1, 2, 1)
_STATE_CHANNELS = 6
_QUICK = 15.0  # scales the few weights that a hand must move far within a hundred steps


class NextMove(NamedTuple):
    """The distribution of each pen's next move."""

    logits: Tensor
    """(N, 2 · BINS + 1): a jump to each bin, a line to each bin, and the end."""
    places: Tensor
    """(N, 2 · BINS, 4): the mean and log scale of a logistic distribution over the place within each bin."""
    aims: Tensor
    """(N, 2 · BINS, 2): where the lines lie within each bin. The means are relative to these."""

    def loss(self, kinds: Tensor, moves: Tensor) -> Tensor:
        """Returns each move's negative log-likelihood."""
        choices = choice_of(kinds, moves)
        mean, log_scale = self._place(choices)
        error = (polar.to_polar(moves).frac() - mean).abs() / log_scale.exp()
        place_loss = (error + 2 * F.softplus(-error) + log_scale).sum(1)
        return F.cross_entropy(self.logits, choices, reduction="none") + place_loss * (kinds != END)

    def kind_logits(self) -> Tensor:
        """Returns (N, 3): those of a jump, a line and the end."""
        return torch.cat([self.logits[:, :-1].unflatten(1, (2, BINS)).logsumexp(2), self.logits[:, -1:]], 1)

    def probabilities(self, temperature: float) -> Tensor:
        """Returns each choice's probability when the pen draws.

        The kind ignores the temperature, or strokes would be longer than the hand's. Only unlikely kinds are ruled out.
        """
        odds = self.kind_logits()
        kinds = odds.masked_fill(odds < odds.amax(1, keepdim=True) + math.log(MIN_ODDS), RULED_OUT).softmax(1)
        bins = (self.logits[:, :-1].unflatten(1, (2, BINS)) / temperature).softmax(2)
        return torch.cat([(kinds[:, :END, None] * bins).flatten(1), kinds[:, END:]], 1)

    def sample(self, uniform: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        """Returns the kinds and the moves."""
        cumulative = self.probabilities(temperature).cumsum(1)
        choices = (cumulative <= uniform[:, :1] * cumulative[:, -1:]).sum(1).clamp(max=2 * BINS)
        mean, log_scale = self._place(choices)
        place = mean + temperature * log_scale.exp() * uniform[:, 1:].logit(0.01)
        return choices // BINS, polar.from_polar(place + torch.stack([choices % BINS // RINGS, choices % RINGS], 1))

    def _place(self, choices: Tensor) -> tuple[Tensor, Tensor]:
        rows = torch.arange(len(choices), device=choices.device)
        choices = choices.clamp(max=2 * BINS - 1)
        shift, log_scale = self.places[rows, choices].chunk(2, 1)
        return 0.5 + self.aims[rows, choices] + 0.3 * shift, 2.5 * (log_scale / 2.5).tanh() - 2


class Pen(nn.Module):
    angles: Tensor
    harmonics: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        angles = torch.arange(ANGLES) * math.tau / ANGLES
        phases = angles[:, None] * torch.tensor(_HARMONICS)
        self.register_buffer("angles", angles, persistent=False)
        self.register_buffer("harmonics", torch.cat([phases.cos(), phases.sin()], 1), persistent=False)
        self.enter = nn.Linear(RINGS * BIN_CHANNELS + 2 * len(_HARMONICS) + _STATE_CHANNELS, width)
        self.blocks = nn.Sequential(*(_Block(width, dilation) for dilation in _DILATIONS))
        self.moves, self.end = nn.Linear(width, 2 * RINGS * 5), nn.Linear(width, 1)
        self.angle_bias = nn.Parameter(torch.zeros(ANGLES, 1))
        """How much the hand favours lines in each direction, whatever it sees."""
        self.aim_damping = nn.Parameter(torch.zeros(RINGS, 2))
        """How little it aims at the lines' centroid within a bin."""
        self.preferences = Preferences()

    def preferred(self, learnt: NextMove, seen: Tensor, state: PenState) -> NextMove:
        """Returns the distribution that the pen draws from: that of `forward`, with its preferences added.

        It must begin with a jump, as it waits off its lines, and it may not end while they are undrawn.
        """
        lines, _, left = seen[..., : polar.FAR + 1].expm1().sum((1, 2)).unbind(1)
        is_waiting = (state.last_move == 0).all(1, keepdim=True) & (state.is_down[:, None] == 0)
        must_go_on = is_waiting | (left > (MAX_SHARE_LEFT * lines).clamp(min=MAX_LEFT))[:, None]
        barred = torch.cat([F.pad(is_waiting.expand(-1, BINS), (BINS, 0)), must_go_on], 1)
        logits = learnt.logits + self.preferences.features(seen, state).scores(self.preferences())
        return learnt._replace(logits=logits.masked_fill(barred, RULED_OUT))

    def forward(self, seen: Tensor, state: PenState) -> NextMove:
        x, y = state.last_move.unbind(1)
        turn = self.angles - torch.atan2(y, x)[:, None]
        undrawn, lines = seen[..., 1].sum((1, 2)).log1p() / 2, polar.SPACING * seen[..., 0].expm1().sum((1, 2))
        inked = 2 * (state.ink / (lines + polar.FAR_INK)).clamp(max=3)
        overall = torch.stack([state.is_down, torch.hypot(x, y).log1p() / 2, undrawn, inked], 1)
        everywhere = (each.expand(len(seen), ANGLES, -1) for each in (self.harmonics, overall[:, None]))
        inputs = torch.cat([seen.flatten(2), turn.cos()[..., None], turn.sin()[..., None], *everywhere], 2)
        with reduced_precision():
            hidden = F.silu(self.blocks(self.enter(inputs)))
            moves, end = self.moves(hidden).float(), self.end(hidden.mean(1)).float()
        moves = moves.unflatten(2, (2, RINGS, 5)).transpose(1, 2)
        jumps, lines = 2 * moves[:, JUMP, ..., 0], 2 * moves[:, DRAW, ..., 0] + _QUICK * self.angle_bias
        logits = torch.cat([jumps.flatten(1), lines.flatten(1), 4 * end], 1)
        centroids = seen[..., polar.CENTROID]
        aims = torch.stack([centroids, centroids * (1 - _QUICK * self.aim_damping)], 1)
        return NextMove(logits, moves[..., 1:].flatten(1, 3), aims.flatten(1, 3))


class _Block(nn.Module):
    """A residual convolution over three angles, which also reads the maximum over all of them."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.overall, self.nearby = nn.Linear(width, width), nn.Linear(3 * width, width)

    def forward(self, hidden: Tensor) -> Tensor:
        active = F.silu(hidden + self.overall(hidden.amax(1, keepdim=True)))
        change: Tensor = self.nearby(
            torch.cat([active.roll(self.dilation, 1), active, active.roll(-self.dilation, 1)], 2)
        )
        return hidden + change


def choice_of(kinds: Tensor, moves: Tensor) -> Tensor:
    """Returns each move's index in `NextMove.logits`."""
    return torch.where(kinds == END, 2 * BINS, kinds * BINS + polar.bin_of(polar.to_polar(moves)))
