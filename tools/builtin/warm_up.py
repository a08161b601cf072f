"""Trains the line map and the pen apart, each on its own term, before the full objective joins them.

On a CPU a step of the line map alone costs an eighth of a full one, so most of its learning is done here.
"""

from contextlib import closing

import torch
from torch import Tensor

from photo2strokes.data_shards.loading.stream import TrainingStream, WorkerBatch
from photo2strokes.data_shards.manifest import Manifest, Need
from photo2strokes.model.accelerate import has_bfloat16, mode
from photo2strokes.model.drawing import Model
from photo2strokes.model.freehand.batches import TileBatchMaker
from photo2strokes.model.layers import INITIAL_LOG_VARIANCE
from photo2strokes.model.networks import Networks, from_pixels, mean_of
from photo2strokes.model.noise import Noise
from photo2strokes.model.training.loop import learning_rate
from photo2strokes.model.training.optimizer import Optimizer

BATCH, PEAK_RATE = {"lines": 8, "pen": 4}, {"lines": 3e-3, "pen": 4e-3}
SYNTHETIC_ROWS = 1  # of each batch


class CloseBatchMaker(TileBatchMaker):
    """Takes less of the hand out, so that the shipped pen keeps close to its lines and draws small faces."""

    GUIDE_STRENGTH, TILT = 0.25, 0.15


def warm_up(model: Model, manifest: Manifest, part: str, steps: int, cores: int = 1) -> None:
    """Trains "lines", which is E_I, T_I→S and G_S's map, or G_S's "pen"."""
    nets, config, bfloat16 = model.nets, model.config, has_bfloat16(model.nets.device)
    needs: set[Need] = {"synthetic_photos", "photos", "edges"} if part == "lines" else {"synthetic_photos"}
    rows = WorkerBatch(BATCH[part])
    stream = TrainingStream(manifest, rows, 1, config.size.image, needs, batch_maker=CloseBatchMaker)
    nets.requires_grad_(False)
    for name in ("E_I", "T_IS", "G_S.lines") if part == "lines" else ("G_S.pen",):
        nets.get_submodule(name).requires_grad_()
    optimizer = Optimizer(nets, ("E_I", "T_IS", "G_S"), torch.bfloat16 if bfloat16 else torch.float32)
    optimizer.momenta = {n: m for n, m in optimizer.momenta.items() if optimizer.parameters[n].requires_grad}
    noise, losses = Noise(BATCH[part] + SYNTHETIC_ROWS, slice(None), nets.device), []
    with closing(stream.batches(0, cores)) as batches:
        for step in range(steps):
            batch = {name: torch.from_numpy(array).to(nets.device) for name, array in next(batches).items()}
            with mode(bfloat16_on=nets.device.type if bfloat16 else None):
                loss = _line_loss(nets, batch, noise.seed(step)) if part == "lines" else nets.pen_loss(batch)
            nets.zero_grad()
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(nets.parameters(), 1)
            optimizer.step(learning_rate(PEAK_RATE[part], step, step / steps), {})
            losses.append(loss.detach())
            if len(losses) == 100:
                print(f"{part}, step {step + 1}: {torch.stack(losses).mean():.4f}", flush=True)
                losses.clear()
    nets.requires_grad_()


def _line_loss(nets: Networks, batch: dict[str, Tensor], noise: Noise) -> Tensor:
    photos = torch.cat([batch["photos"], batch["synthetic_photos"][:SYNTHETIC_ROWS, 0]])
    line_maps = torch.cat([batch["edges"], batch["synthetic_targets"][:SYNTHETIC_ROWS, 0]])
    z_i = mean_of(nets.E_I(from_pixels(photos)))
    z_i = z_i + torch.tensor(INITIAL_LOG_VARIANCE / 2).exp() * noise.normal(*z_i.shape[1:])  # as Eq. 1 will sample it
    return nets.sketch_loss(nets.T_IS(z_i), line_maps, noise)
