"""G_S of the `spatial` recipe: a pen that points at a cell of the grid, then at a place inside it.

It reads the features under it, its own ink, and the lines left to draw. All but the ink come from Z_S.
The ink is its memory, so it needs no recurrence and all steps of a known sketch are scored at once.

Shapes: B sketches, T steps, G cells a side, C features, H hidden units. N counts the steps of a batch
that are not padding, sketch after sketch; the work is done for those alone.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from photo2strokes.data_shards.stroke5 import ORIGIN
from photo2strokes.model.accelerate import reduced_precision
from photo2strokes.model.sizes import GridSize
from photo2strokes.model.spatial.layers import Hourglass
from photo2strokes.model.spatial.pen import DRAW, END, JUMP, Path, before, centres, render, segment_ink

HISTORY = 3  # earlier positions that the pen remembers
PATCH = 7  # cells a side that it sees around it
OVERVIEW = 8  # cells a side of its view of the whole page
MIXTURES = 3
JITTER = 0.003  # of the pen in training, so that it learns to recover from its own slips
LINES_WEIGHT = 4.0
OFFSET_TEMPERATURE = 0.5  # times the cells'. Actions are drawn at 1: a colder pen that is unsure never lifts
NOISE_A_STEP = 4  # for the action, the cell, and x and y within it


class Scene(NamedTuple):
    """What G_S makes of Z_S, once for a drawing."""

    features: Tensor
    """(B, G², C)"""
    lines: Tensor
    """(B, 2 G, 2 G): the logit of a line in each quarter of a cell."""
    summary: Tensor
    """(B, H)"""

    def lines_by_cell(self) -> Tensor:
        return F.max_pool2d(self.lines, 2).sigmoid()


class Pens(NamedTuple):
    """The pen before each of N steps."""

    counts: list[int]
    """How many of them each scene has."""
    scene: Tensor
    step: Tensor
    trail: Tensor
    """(N, 1 + HISTORY, 3): x, y and whether it drew its way there, from the present backwards."""
    stroke_start: Tensor
    ink: Tensor
    """(N, G, G)"""
    left: Tensor
    """(N, G, G): the lines that have no ink yet."""

    @property
    def here(self) -> Tensor:
        return self.trail[:, 0, :2]


class PointingDecoder(nn.Module):
    def __init__(self, size: GridSize) -> None:
        super().__init__()
        self.side, self.width, hidden = size.grid, size.width, size.decoder
        self.survey = Hourglass(size.latent, size.width, size.width + 4)
        self.places = nn.Parameter(0.1 * torch.randn(self.side**2, size.width))
        self.summarise = nn.Linear(16 * size.width, hidden)
        self.read = nn.Linear(11 + 5 * HISTORY + size.width + OVERVIEW**2 + 2 * PATCH**2, hidden)
        self.think = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, hidden), nn.SiLU(), nn.Linear(hidden, hidden))
            for _ in range(size.blocks)
        )
        self.action = nn.Linear(hidden, 3)
        self.plan, self.told = nn.Linear(hidden, hidden), nn.Embedding(3, hidden)
        self.aim = nn.Linear(hidden, size.width + 2 + 5 * MIXTURES)
        self.refine = nn.Linear(hidden + size.width + 6, hidden // 2)
        self.offset = nn.Linear(hidden // 2, 4)

    def scene(self, latents: Tensor) -> Scene:
        with reduced_precision():
            surveyed = self.survey(latents)
        features, lines = surveyed.float().split([self.width, 4], 1)
        summary = self.summarise(F.avg_pool2d(features, self.side // 4).flatten(1))
        return Scene(features.flatten(2).mT + self.places, F.pixel_shuffle(lines, 2)[:, 0] - 2, summary)

    def loss(self, scene: Scene, path: Path, slips: Tensor) -> Tensor:
        """Eq. 2, teacher-forced: −log p(action) p(cell) p(offset) over the sketch's steps, by N_max.

        The scene's lines are taught the finished ink. `slips` is (B, T, 2) and normal.
        """
        real_BT = path.real_steps()
        pens = self.pens(scene, Path(path.positions + JITTER * slips, path.actions))
        hidden, there, action = self.hidden(scene, pens), path.positions[real_BT], path.actions[real_BT]
        plan, cell = self.planned(hidden, action), self.cell_of(there)
        mean, log_scale = self.within(scene, pens, plan, cell)
        miss = (there - mean) * self.side / log_scale.exp()
        for_offset = (log_scale + miss + 2 * F.softplus(-miss)).sum(1)  # of a logistic distribution
        for_cell = F.cross_entropy(self.cell_logits(scene, pens, plan), cell, reduction="none")
        for_action = F.cross_entropy(self.action(hidden), action, reduction="none")
        likelihood = (for_action + (for_cell + for_offset) * (action != END)).sum() / path.actions.numel()
        finished_ink = render(path, 2 * self.side)[:, 0]
        return likelihood + LINES_WEIGHT * F.binary_cross_entropy_with_logits(scene.lines, finished_ink)

    @torch.no_grad()
    def draw(self, scene: Scene, noise: Tensor, temperature: float, eagerness_to_end: float = 0.0) -> Path:
        """Fed its own points. `noise` is (B, tries, T, NOISE_A_STEP) and uniform; the path has B × tries rows."""
        counts, noise = [noise.shape[1]] * len(noise), noise.flatten(0, 1)
        index = torch.arange(len(counts), device=noise.device).repeat_interleave(counts[0])
        lines, end_bias = scene.lines_by_cell()[index], noise.new_tensor([0, 0, eagerness_to_end])
        trail = noise.new_tensor([ORIGIN, ORIGIN, 0]).expand(len(noise), 1 + HISTORY, 3)
        pens = Pens(counts, index, torch.zeros_like(index), trail, trail[:, 0, :2], torch.zeros_like(lines), lines)
        path = Path(noise.new_full((*noise.shape[:2], 2), ORIGIN), index.new_full(noise.shape[:2], END))
        action = torch.full_like(index, JUMP)
        for step, dice in enumerate(noise.unbind(1)):
            hidden = self.hidden(scene, pens)
            if step:  # a jump is always followed by a line, so no drawing is blank
                chosen = _choose(self.action(hidden) + end_bias, dice[:, 0])
                action = torch.where(action == DRAW, chosen, torch.where(action == JUMP, DRAW, END))
                if (action == END).all():
                    break
            plan = self.planned(hidden, action)
            cell = _choose(self.cell_logits(scene, pens, plan) / temperature, dice[:, 1])
            mean, log_scale = self.within(scene, pens, plan, cell)
            there = mean + OFFSET_TEMPERATURE * temperature / self.side * log_scale.exp() * dice[:, 2:].logit(1e-3)
            path.positions[:, step], path.actions[:, step] = there, action
            drew = (action == DRAW)[:, None]
            ink = pens.ink.addcmul(segment_ink(pens.here, there, self.side), drew[..., None].float()).clamp_(max=1)
            trail = torch.cat([torch.cat([there, drew], 1)[:, None], pens.trail[:, :-1]], 1)
            start = torch.where(drew, pens.stroke_start, there)
            pens = Pens(counts, index, pens.step + 1, trail, start, ink, lines * (1 - ink))
        return path

    def steered(self, scene: Scene, path: Path) -> Path:
        """A path that `draw` gave, now with each position's gradient through its offset. Cells stay as chosen."""
        real_BT, pens = path.real_steps(), self.pens(scene, path)
        plan = self.planned(self.hidden(scene, pens), path.actions[real_BT])
        mean, _ = self.within(scene, pens, plan, self.cell_of(path.positions[real_BT]))
        return Path(path.positions.index_put((real_BT,), mean - mean.detach(), accumulate=True), path.actions)

    @torch.no_grad()
    def pens(self, scene: Scene, path: Path) -> Pens:
        """The pen before each step of a known path."""
        real_BT = path.real_steps()
        (index, step), counts = real_BT.nonzero().unbind(1), real_BT.sum(1).tolist()
        here, drew = before(path.positions, ORIGIN)[real_BT], before(path.actions, JUMP)[real_BT] == DRAW
        row, back = (torch.arange(count, device=step.device) for count in (len(step), 1 + HISTORY))
        trail = torch.cat([here, drew[:, None]], 1)[row[:, None] - back.minimum(step[:, None])]
        fresh = segment_ink(trail[:, 1, :2], here, self.side).mul_(drew[:, None, None])
        so_far = fresh.new_ones(max(counts), max(counts)).tril()  # as a product, a running sum is several times faster
        ink = torch.cat([so_far[: len(part), : len(part)] @ part for part in fresh.flatten(1).split(counts)])
        ink = ink.clamp_(max=1).view_as(fresh)
        stroke_start = here[torch.where(drew, 0, row).cummax(0).values]
        return Pens(counts, index, step, trail, stroke_start, ink, scene.lines_by_cell()[index] * (1 - ink))

    def hidden(self, scene: Scene, pens: Pens) -> Tensor:
        """(N, H): what the pen makes of where it is."""
        cell, reach = self.cell_of(pens.here), torch.arange(PATCH, device=pens.step.device) - PATCH // 2
        x, y = ((at[:, None] + reach).clamp(0, self.side - 1) for at in (cell % self.side, cell // self.side))
        around = (y[:, :, None] * self.side + x[:, None]).flatten(1)
        overview = F.avg_pool2d(pens.left, self.side // OVERVIEW).flatten(1)
        moves = pens.here[:, None] - pens.trail[:, 1:, :2]
        seen = [  # each scaled to about ±1
            2 * pens.here - 1,
            (pens.here * self.side).frac() - 0.5,
            (8 * moves).tanh().flatten(1),
            F.normalize(moves, dim=2, eps=0.01).flatten(1),
            pens.trail[..., 2],
            (8 * (pens.stroke_start - pens.here)).tanh(),
            pens.step[:, None] / 40 - 1,
            8 * pens.ink.mean((1, 2))[:, None] - 1,
            10 * overview.mean(1, keepdim=True),
            3 * overview.amax(1, keepdim=True),
            2 * overview,
            pens.ink.flatten(1).gather(1, around),
            pens.left.flatten(1).gather(1, around),
            self._features(scene, pens, cell),
        ]
        with reduced_precision():
            hidden: Tensor = self.read(torch.cat(seen, 1)) + scene.summary.index_select(0, pens.scene)
            for block in self.think:
                hidden = hidden + block(hidden)
        return hidden

    def planned(self, hidden: Tensor, action: Tensor) -> Tensor:
        with reduced_precision():
            return F.silu(self.plan(hidden) + self.told(action))

    def cell_logits(self, scene: Scene, pens: Pens, plan: Tensor) -> Tensor:
        """(N, G²). A cell scores by its features, its ink, its line, and its place from the pen."""
        query, for_ink, for_left, nearness = self.aim(plan).split([self.width, 1, 1, 5 * MIXTURES], 1)
        by_scene = zip(query.split(pens.counts), scene.features.unbind(), strict=True)
        logits = torch.cat([queries @ features.T for queries, features in by_scene])
        logits = logits.addcmul(4 * for_ink, pens.ink.flatten(1)).addcmul(4 * for_left, pens.left.flatten(1))
        return logits + self._log_prior(pens.here, nearness)

    def within(self, scene: Scene, pens: Pens, plan: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """The mean position, and the log of its scale in cells."""
        centre = (torch.stack([cell % self.side, cell // self.side], 1) + 0.5) / self.side
        move = centre - pens.here
        where = [3 * move, (16 * move).tanh(), (16 * (pens.stroke_start - centre)).tanh()]
        with reduced_precision():
            refined = F.silu(self.refine(torch.cat([plan, self._features(scene, pens, cell), *where], 1)))
        offset, log_scale = self.offset(refined.float()).chunk(2, 1)
        return centre + offset / self.side, (log_scale - 2).clamp(min=-4)

    def cell_of(self, positions: Tensor) -> Tensor:
        x, y = (positions * self.side).long().clamp(0, self.side - 1).unbind(-1)
        return y * self.side + x

    def _log_prior(self, here: Tensor, parameters: Tensor) -> Tensor:
        """A mixture of upright Gaussians about the pen, over the cells."""
        weights, shifts, widths = parameters.split([MIXTURES, 2 * MIXTURES, 2 * MIXTURES], 1)
        means = here[:, None, :, None] + 0.3 * shifts.unflatten(1, (-1, 2, 1))
        sigmas = 0.015 + 0.15 * F.softplus(widths).unflatten(1, (-1, 2, 1))
        exponents = -0.5 * ((centres(self.side, here.device) - means) / sigmas).square()
        across, down = exponents.clamp(min=-20).softmax(-1).unbind(2)  # the floor avoids slow denormal numbers
        prior: Tensor = (weights.softmax(1)[..., None] * down).mT @ across
        return (prior.flatten(1) + 1e-7).log()

    def _features(self, scene: Scene, pens: Pens, cell: Tensor) -> Tensor:
        return scene.features.flatten(0, 1).index_select(0, pens.scene * self.side**2 + cell)


def _choose(logits: Tensor, uniform: Tensor) -> Tensor:
    cumulative = logits.softmax(1).cumsum(1)
    chosen = torch.searchsorted(cumulative, uniform[:, None] * cumulative[:, -1:])[:, 0]
    return chosen.clamp(max=logits.shape[1] - 1)  # NaN must reach the loss, where it is reported
