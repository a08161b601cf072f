"""G_S of the `spatial` recipe: a pen that points at a cell of the grid, then at a place inside it.

It reads the features under it, its own ink, and the lines left to draw. All but the ink come from Z_S.
The ink is its memory, so it needs no recurrence and all steps of a known sketch are scored at once.

Shapes: B sketches, T steps, G cells per side, C features, H hidden units. N counts a batch's
computed steps, sketch after sketch: those that are not padding and a few more, or all if shapes must be static.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from photo2strokes.data_shards.sketches.stroke5 import ORIGIN
from photo2strokes.model.accelerate import fused, reduced_precision, static_shapes
from photo2strokes.model.layers import Hourglass
from photo2strokes.model.spatial.family import GridSize
from photo2strokes.model.spatial.pen import DRAW, END, JUMP, PenPath, before, centres, render, segment_ink
from photo2strokes.model.spatial.state import HISTORY, Pens, Scene

PATCH = 7  # side, in cells, of the window that the pen sees around itself
OVERVIEW = 8  # side of its pooled view of the whole page
MIXTURES = 3
JITTER = 0.003  # std of the noise on pen positions in training, so that it learns to recover from its own errors
LINES_WEIGHT = 4.0
OFFSET_TEMPERATURE = 0.5  # times the cells' temperature. Actions are sampled at 1: colder, an unsure pen never lifts
ROUND_STEPS = 32  # N is a multiple of it, as oneDNN compiles and keeps a kernel for every shape that it meets
TRIES_A_STRAGGLER = 5  # a photo's last 1 in 5 tries are cut short
START = END + 1  # stands for the action before the first
NOISE_PER_STEP = 4  # for the action, the cell, and x and y within it


class PointingDecoder(nn.Module):
    """G_S. Its sampling loop is bound by the number of operations, not their size, so they are kept few."""

    centres: Tensor
    """(G)"""
    cell_centres: Tensor
    """(G², 2)"""
    around: Tensor
    """(G², PATCH²): the indices of the cells around each cell."""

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
        axis, cells = centres(self.side, torch.device("cpu")), torch.arange(self.side**2).view(1, self.side, -1)
        patches = F.pad(cells, [PATCH // 2] * 4, "replicate").unfold(1, PATCH, 1).unfold(2, PATCH, 1)
        self.register_buffer("centres", axis, persistent=False)
        self.register_buffer("cell_centres", torch.cartesian_prod(axis, axis).flip(1), persistent=False)
        self.register_buffer("around", patches.reshape(-1, PATCH**2), persistent=False)

    def scene(self, latents: Tensor) -> Scene:
        """Returns what all steps of a drawing share: cell features, keys, the map of lines and a summary."""
        with reduced_precision():
            surveyed = self.survey(latents)
        features, lines = surveyed.float().split([self.width, 4], 1)
        summary = self.summarise(F.avg_pool2d(features, self.side // 4).flatten(1))
        features = features.flatten(2).mT + self.places
        return Scene(features, features.mT, F.pixel_shuffle(lines, 2)[:, 0] - 2, summary)

    def loss(self, scene: Scene, path: PenPath, jitter: Tensor) -> Tensor:
        """Returns Eq. 2, teacher-forced: −log p(action) p(cell) p(offset) over the sketch's steps, divided by N_max.

        It adds a cross-entropy of the scene's lines against the finished ink. `jitter` is (B, T, 2) normal noise.
        """
        pens = self.pens(scene, PenPath(path.positions + JITTER * jitter, path.actions))
        there, action, is_real = (values[pens.scene, pens.step] for values in (*path, path.real_steps()))
        hidden = self.hidden(scene, pens)
        plan, cell = self.planned(hidden, action), self.cell_of(there)
        mean, log_scale = self.within(scene, pens, plan, cell)
        error = (there - mean) * self.side / log_scale.exp()
        for_offset = (log_scale + error + 2 * F.softplus(-error)).sum(1)  # of a logistic distribution
        for_cell = F.cross_entropy(self.cell_logits(scene, pens, plan), cell, reduction="none")
        for_action = F.cross_entropy(self.action(hidden), action, reduction="none")
        likelihood = (for_action * is_real + (for_cell + for_offset) * (action != END)).sum() / path.actions.numel()
        finished_ink = render(path, 2 * self.side)[:, 0]
        return likelihood + LINES_WEIGHT * F.binary_cross_entropy_with_logits(scene.lines, finished_ink)

    def draw(self, scene: Scene, noise: Tensor, temperature: float, eagerness_to_end: float = 0.0) -> PenPath:
        """Samples B × tries paths autoregressively. `noise` is (B, tries, T, NOISE_PER_STEP) and uniform."""
        scenes, tries, steps, _ = noise.shape
        path = PenPath(
            noise.new_full((scenes * tries, steps, 2), ORIGIN), noise.new_full((scenes * tries, steps), END).long()
        )
        with torch.inference_mode():
            row = torch.arange(scenes * tries, device=noise.device)
            scene, lines = scene._replace(keys=scene.keys.contiguous()), scene.lines_by_cell()[row // tries]
            pens, action = Pens.at_the_origin([tries] * scenes, row // tries, lines), torch.full_like(row, START)
            rules, taken = _rules(eagerness_to_end, noise.device), []
            for randoms in torch.cat([noise[..., :2], noise[..., 2:].logit(1e-3)], -1).flatten(0, 1).unbind(1):
                bias, randoms = rules.index_select(0, action), randoms.index_select(0, row)
                pens, action = self._advance(scene, pens, lines, bias, randoms, temperature)
                taken.append((row, pens.step, pens.here, action))
                if not static_shapes() and int(action.max()) == END:
                    if not len(going := _going_on(pens.scene, action, tries)):
                        break
                    pens, row, action, lines = pens.only(going), row[going], action[going], lines[going]
            row, steps_done, positions, actions = map(torch.cat, zip(*taken, strict=True))
            path.positions[row, steps_done - 1], path.actions[row, steps_done - 1] = positions, actions
        return path

    @fused
    def _advance(
        self, scene: Scene, pens: Pens, lines: Tensor, action_bias: Tensor, randoms: Tensor, temperature: float
    ) -> tuple[Pens, Tensor]:
        """Samples one step, and returns the pens after it and each one's action."""
        hidden, (u_action, u_cell, logistic) = self.hidden(scene, pens), randoms.split_with_sizes([1, 1, 2], 1)
        action = _choose(self.action(hidden) + action_bias, u_action)
        plan = self.planned(hidden, action)
        cell = _choose(self.cell_logits(scene, pens, plan).div_(temperature), u_cell)
        mean, log_scale = self.within(scene, pens, plan, cell)
        there = mean.addcmul(log_scale.exp(), logistic, value=OFFSET_TEMPERATURE * temperature / self.side)
        drew = (action == DRAW).unsqueeze(1)
        ink = pens.ink.addcmul(segment_ink(pens.here, there, self.centres).flatten(1), drew.float()).clamp_(max=1)
        return Pens(
            pens.counts,
            pens.scene,
            pens.step + 1,
            here=there,
            earlier=torch.cat([pens.here.unsqueeze(1), pens.earlier.narrow(1, 0, HISTORY - 1)], 1),
            drew=torch.cat([drew, pens.drew.narrow(1, 0, HISTORY)], 1),
            stroke_start=torch.where(drew, pens.stroke_start, there),
            ink=ink,
            left=lines.addcmul(lines, ink, value=-1),
        ), action

    def steered(self, scene: Scene, path: PenPath) -> PenPath:
        """Returns a path from `draw` with a gradient through each position's offset. Cells stay as sampled."""
        pens = self.pens(scene, path)
        there, action = (values[pens.scene, pens.step] for values in path)
        mean, _ = self.within(scene, pens, self.planned(self.hidden(scene, pens), action), self.cell_of(there))
        return PenPath(path.positions.index_put((pens.scene, pens.step), there + (mean - mean.detach())), path.actions)

    @torch.no_grad()
    def pens(self, scene: Scene, path: PenPath) -> Pens:
        """Returns the pen's state before each step of a known path."""
        sketches, steps = path.actions.shape
        if static_shapes():
            row = torch.arange(sketches * steps, device=path.actions.device)
            index, step, counts = row // steps, row % steps, [steps] * sketches
        else:
            real_BT = path.real_steps()
            computed_BT = real_BT | ((~real_BT).flatten().cumsum(0).view_as(real_BT) <= -real_BT.sum() % ROUND_STEPS)
            (index, step), counts = computed_BT.nonzero().unbind(1), computed_BT.sum(1).tolist()
        here, drew = before(path.positions, ORIGIN)[index, step], before(path.actions, JUMP)[index, step] == DRAW
        row, back = (torch.arange(count, device=step.device) for count in (len(step), 1 + HISTORY))
        trail = row[:, None] - back.minimum(step[:, None])
        earlier, stroke_start = here[trail[:, 1:]], here[torch.where(drew, 0, row).cummax(0).values]
        fresh = segment_ink(earlier[:, 0], here, self.centres).flatten(1)
        so_far = fresh.new_ones(max(counts), max(counts)).tril()  # a matmul is several times faster than cumsum
        by_scene = zip(fresh.split(counts), drew.split(counts), strict=True)
        ink = torch.cat([so_far[: len(part), : len(part)] * inked @ part for part, inked in by_scene]).clamp_(max=1)
        left = scene.lines_by_cell().index_select(0, index)
        left.addcmul_(left, ink, value=-1)
        return Pens(counts, index, step, here, earlier, drew[trail].float(), stroke_start, ink, left)

    def hidden(self, scene: Scene, pens: Pens) -> Tensor:
        """Returns the (N, H) hidden state, from the pen's position, its recent moves and its surroundings."""
        cell = self.cell_of(pens.here)
        around = self.around.index_select(0, cell)
        overview = F.avg_pool2d(pens.left.view(-1, self.side, self.side), self.side // OVERVIEW).flatten(1)
        moves = pens.here.unsqueeze(1) - pens.earlier
        inputs = [  # each scaled to about ±1
            2 * pens.here - 1,
            (pens.here * self.side).frac_() - 0.5,
            (8 * moves).tanh_().flatten(1),
            (moves / torch.linalg.vector_norm(moves, dim=2, keepdim=True).clamp_(min=0.01)).flatten(1),
            pens.drew,
            (8 * (pens.stroke_start - pens.here)).tanh_(),
            pens.step.unsqueeze(1) / 40 - 1,
            8 / self.side**2 * pens.ink.sum(1, keepdim=True) - 1,
            10 / OVERVIEW**2 * overview.sum(1, keepdim=True),
            3 * overview.amax(1, keepdim=True),
            2 * overview,
            pens.ink.gather(1, around),
            pens.left.gather(1, around),
            self._features(scene, pens, cell),
        ]
        with reduced_precision():
            hidden: Tensor = self.read(torch.cat(inputs, 1)) + scene.summary.index_select(0, pens.scene)
            for block in self.think:
                hidden = hidden + block(hidden)
        return hidden

    def planned(self, hidden: Tensor, action: Tensor) -> Tensor:
        """Returns the hidden state conditioned on the action."""
        with reduced_precision():
            return F.silu(self.plan(hidden) + self.told.weight.index_select(0, action))

    def cell_logits(self, scene: Scene, pens: Pens, plan: Tensor) -> Tensor:
        """Returns (N, G²) logits for the next cell, from its features, ink, undrawn lines and offset from the pen."""
        query, for_ink, for_left, *prior = self.aim(plan).split_with_sizes(
            [self.width, 1, 1, MIXTURES, 2 * MIXTURES, 2 * MIXTURES], 1
        )
        if min(pens.counts) == max(pens.counts):
            logits = query.view(len(pens.counts), -1, self.width).bmm(scene.keys).flatten(0, 1)
        else:
            by_scene = zip(pens.counts, query.split(pens.counts), scene.keys.unbind(), strict=True)
            logits = torch.cat([queries @ keys for count, queries, keys in by_scene if count])
        scores: Tensor = logits + _log_prior(pens.here, self.centres, *prior)
        return scores.addcmul_(for_ink, pens.ink, value=4).addcmul_(for_left, pens.left, value=4)

    def within(self, scene: Scene, pens: Pens, plan: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the mean of the next position, given its cell, and the log of its scale in cells."""
        centre = self.cell_centres.index_select(0, cell)
        move = centre - pens.here
        where = [3 * move, torch.cat([move, pens.stroke_start - centre], 1).mul_(16).tanh_()]
        with reduced_precision():
            refined = F.silu(self.refine(torch.cat([plan, self._features(scene, pens, cell), *where], 1)))
        offset, log_scale = self.offset(refined.float()).split_with_sizes([2, 2], 1)
        return centre.add(offset, alpha=1 / self.side), (log_scale - 2).clamp(min=-4)

    def cell_of(self, positions: Tensor) -> Tensor:
        x, y = (positions * self.side).long().clamp_(0, self.side - 1).unbind(-1)
        return x.add(y, alpha=self.side)

    def _features(self, scene: Scene, pens: Pens, cell: Tensor) -> Tensor:
        return scene.features.flatten(0, 1).index_select(0, cell.add(pens.scene, alpha=self.side**2))


@fused
def _log_prior(here: Tensor, centres: Tensor, weights: Tensor, shifts: Tensor, widths: Tensor) -> Tensor:
    """Returns cell log-priors: axis-aligned Gaussians mixed around the pen, with σ = 0.15 · (0.1 + softplus(width))."""
    means = here.view(-1, 1, 2, 1).add(shifts.view(-1, MIXTURES, 2, 1), alpha=0.3)
    away = (centres - means) / (F.softplus(widths) + 0.1).view(-1, MIXTURES, 2, 1)
    exponents = (away * away).mul_(-0.5 / 0.15**2)
    across, down = exponents.clamp(min=-20).softmax(-1).unbind(2)  # the floor avoids slow denormal numbers
    return (weights.softmax(1).unsqueeze(2) * down).mT.bmm(across).add_(1e-7).log().flatten(1)


def _rules(eagerness_to_end: float, device: torch.device) -> Tensor:
    """Returns the next action's logit bias for each last action. A line must follow a jump, so no drawing is blank."""
    rules = torch.full((START + 1, 3), -torch.inf, device=device)
    for last, following in ((START, JUMP), (JUMP, DRAW), (DRAW, DRAW), (DRAW, JUMP), (END, END)):
        rules[last, following].zero_()
    rules[DRAW, END].fill_(eagerness_to_end)
    return rules


def _going_on(scene: Tensor, action: Tensor, tries: int) -> Tensor:
    """Returns the rows that keep drawing. A scene's last few tries are stopped: they take long, and seldom win."""
    rows = (action != END).nonzero().flatten()
    return rows[scene[rows].bincount()[scene[rows]] > tries // TRIES_A_STRAGGLER]


def _choose(logits: Tensor, uniform_N1: Tensor) -> Tensor:
    """Samples an index per row from the logits' softmax, by inverting its CDF."""
    cumulative = logits.softmax(1).cumsum_(1)
    chosen = torch.searchsorted(cumulative, uniform_N1 * cumulative.narrow(1, -1, 1), right=True).flatten()
    return chosen.clamp_(max=logits.shape[1] - 1)  # NaN must reach the loss, where it is reported
