"""Trains the line map and the pen apart, each on its own term, before the full objective joins them.

On a CPU a step of the line map alone costs an eighth of a full one, so most of its learning is done here.
"""

import math
from collections import deque
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from photo2strokes.common.processes import usable_cores
from photo2strokes.data_shards.loading.batches import Arrays, Samples
from photo2strokes.data_shards.loading.stream import TrainingStream, WorkerBatch
from photo2strokes.data_shards.manifest import Manifest, Need
from photo2strokes.model.accelerate import has_bfloat16, mode, one_thread
from photo2strokes.model.devices import choose_device
from photo2strokes.model.drawing import Model
from photo2strokes.model.freehand.batches import TileBatchMaker
from photo2strokes.model.freehand.networks import FreehandNetworks
from photo2strokes.model.freehand.pen import exercises
from photo2strokes.model.layers import INITIAL_LOG_VARIANCE
from photo2strokes.model.model_config import ModelConfig
from photo2strokes.model.networks import from_pixels, mean_of
from photo2strokes.model.training.clock import Clock
from photo2strokes.model.training.loop import learning_rate
from photo2strokes.model.training.optimizer import Optimizer

FRESH_ROWS, PEAK_RATE = {"lines": 12, "pen": 4}, {"lines": 3e-3, "pen": 4e-3}
TRAINED = {"lines": ("E_I", "T_IS", "G_S.lines"), "pen": ("G_S.pen",)}
NEEDS: Mapping[str, set[Need]] = {"lines": {"synthetic_photos", "photos", "edges"}, "pen": {"exercises"}}
ECHOES, KEPT_BATCHES = 3, 1000  # a GPU outruns the loader, so each step also takes this many earlier batches


class CloseBatchMaker(TileBatchMaker):
    """Takes less of the hand out, so that the shipped pen keeps close to its lines and draws small faces."""

    GUIDE_STRENGTH, TILT = 0.25, 0.15

    def __call__(self, samples: Samples) -> Arrays:
        """Paints one synthetic photo, however many real ones there are."""
        if not samples.photos:
            return super().__call__(samples)
        return TileBatchMaker.__call__(replace(self, size=1), samples)


def warmed_up(manifest: Manifest, out: Path, minutes: float, part: str) -> str:
    """Returns the folder of a model in which this part has been trained."""
    if not (folder := out / part).exists():
        config = ModelConfig.untrained("freehand", "small", manifest.preprocessing)
        model = Model.untrained(replace(config, learnt=("E_I", "G_S", "T_IS")), 0)
        model.nets.to(choose_device())
        with one_thread():
            _train(model, manifest, part, minutes, max(1, usable_cores() // 2))
        model.save(str(folder))
    return str(folder)


def _train(model: Model, manifest: Manifest, part: str, minutes: float, cores: int) -> None:
    nets, on_gpu, bfloat16 = model.nets, model.nets.device.type == "cuda", has_bfloat16(model.nets.device)
    assert isinstance(nets, FreehandNetworks)
    rows, side = WorkerBatch(FRESH_ROWS[part]), model.config.size.image
    stream = TrainingStream(manifest, rows, 1, side, NEEDS[part], batch_maker=CloseBatchMaker)
    optimizer = Optimizer(nets, TRAINED[part], torch.bfloat16 if bfloat16 else torch.float32, capture=on_gpu)
    kept, losses, random = deque[dict[str, Tensor]](maxlen=KEPT_BATCHES if on_gpu else 1), [], np.random.default_rng(0)
    clock, step = Clock(), 0
    with closing(stream.batches(0, cores)) as batches:
        while (done := clock.read() / (60 * minutes) if step else 0) < 1:
            kept.append({name: torch.from_numpy(array).to(nets.device) for name, array in next(batches).items()})
            used = [kept[-1], *(kept[n] for n in random.integers(len(kept), size=ECHOES * on_gpu))]
            batch = {name: torch.cat([each[name] for each in used]) for name in used[0]}
            with mode(bfloat16_on=nets.device.type if bfloat16 else None):
                if part == "lines":
                    loss = _line_loss(nets, batch, step)
                else:
                    loss = exercises.loss(nets.G_S.pen, exercises.replayed(batch["pen_points"], batch["pen_moves"]))
            nets.zero_grad()
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(nets.parameters(), 1)
            optimizer.step(learning_rate(PEAK_RATE[part], step, done), {})
            losses.append(loss.detach())
            if (step := step + 1) % 200 == 0:
                print(f"{part}, step {step}: {torch.stack(losses).mean():.4f}", flush=True)
                losses.clear()


def _line_loss(nets: FreehandNetworks, batch: dict[str, Tensor], step: int) -> Tensor:
    photos = torch.cat([batch["photos"], batch["synthetic_photos"][:, 0]])
    line_maps = torch.cat([batch["edges"], batch["synthetic_targets"][:, 0]])
    if step % 2:  # so that an echo is not always the same picture
        photos, line_maps = photos.flip(2), line_maps.flip(3)
    z_i = mean_of(nets.E_I(from_pixels(photos)))
    z_i = z_i + math.exp(INITIAL_LOG_VARIANCE / 2) * torch.randn_like(z_i)  # as Eq. 1 will sample it
    return nets.sketch_loss(nets.T_IS(z_i), line_maps, None)
