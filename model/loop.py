"""The one training loop. It uses plain `torch.distributed`, and reports through an observer."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial

import torch
import torch.distributed as dist
from torch import Tensor

from photo2strokes.data_shards.errors import TrainingError
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.stream import Share, TrainingStream, prefetch
from photo2strokes.model import checkpoint
from photo2strokes.model.checkpoint import Position
from photo2strokes.model.drawing import Model
from photo2strokes.model.model_config import ModelConfig
from photo2strokes.model.objective import Weights
from photo2strokes.model.recipes import RECIPES
from photo2strokes.model.settings import Settings
from photo2strokes.model.sizes import is_spatial, size_of
from photo2strokes.model.step import Stepper
from photo2strokes.model.validation import Validator

STEPS_A_REPORT = {"cpu": 10, "cuda": 50}  # a report waits for the device
WARM_UP_STEPS = 20
NEW_NETWORKS_ALONE = 0.1  # of a run that starts from a model that lacks some
INHERITED_RATE = 1 / 3  # of the new networks'
FINAL_RATE = 0.05  # of the peak


@dataclass(frozen=True)
class Report:
    step: int
    done: float
    """The share of the run that is over."""
    metrics: dict[str, float]
    grid: Pixels | None = None


class Observer:
    def report(self, report: Report) -> None:
        """Called on rank 0."""

    def checkpoint(self, step: int, score: float | None, save: Callable[[str], None] | None) -> None:
        """Called on every rank. Rank 0 gets the score, and a function that saves into a folder."""


def train(
    settings: Settings,
    manifest: Manifest,
    device: torch.device,
    observer: Observer,
    *,
    init_from: str | None = None,
    resume_from: str | None = None,
) -> Model:
    """Runs one worker to the end. `settings` must be completed."""
    return _Run(settings, manifest, device, observer, init_from, resume_from).to_the_end()


def learning_rate(peak: float, step: int, done: float) -> float:
    """A short warm-up, then half a cosine."""
    decay = FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * min(done, 1))) / 2
    return peak * min(1, (step + 1) / WARM_UP_STEPS) * decay


class _Run:
    def __init__(
        self,
        settings: Settings,
        manifest: Manifest,
        device: torch.device,
        observer: Observer,
        init_from: str | None,
        resume_from: str | None,
    ) -> None:
        assert settings.batch and settings.learning_rate, "the settings are not completed"
        self.settings, self.device, self.observer, self.peak_rate = (settings, device, observer, settings.learning_rate)
        rank, workers = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        share = Share(settings.batch, rank, workers)
        self.model = Model.load(resume_from) if resume_from else _first_model(settings, manifest, init_from)
        self.model.nets.to(device)
        self._agree_on_weights()
        assert settings.alpha is not None and settings.lambda_ is not None and settings.gamma is not None
        weights, config = Weights(settings.alpha, settings.lambda_, settings.gamma), self.model.config
        objective = RECIPES[config.recipe].objective(weights, has_photos=manifest.has_photos)
        self.stepper = Stepper(self.model.nets, objective, share, settings.seed, fast=settings.fast == "on")
        self.position = Position(inherited=config.learnt)
        learnt = tuple(sorted(objective.trains.union(config.learnt)))
        self.model = Model(replace(config, learnt=learnt), self.model.nets)
        if resume_from:
            self.position = checkpoint.read_position(resume_from)
            checkpoint.restore_optimizer(resume_from, self.stepper.optimizer)
        self.stream = TrainingStream(
            manifest, share, settings.seed, config.size.image, objective.needs, spatial=is_spatial(config.recipe)
        )
        self.validator = Validator(manifest) if rank == 0 else None
        self.starts_from_a_model = bool(init_from) and not resume_from

    def to_the_end(self) -> Model:
        if self.starts_from_a_model and not self._waiting():
            self._validate_and_save({})
        first = self.position
        threads = 4 if self.device.type == "cuda" else 1
        with closing(prefetch(self._batch, first.step, threads)) as batches:
            values: list[Tensor] = []
            validated = self._validations_due()
            warm_at = None
            while self._done() < 1:
                step, batch = self.position.step, next(batches)
                rate = learning_rate(self.peak_rate, step, self._done())
                values.append(self.stepper.step(batch, step, rate, self._slowed()))
                self.position = replace(self.position, step=step + 1)
                # The clock starts after the first step, which may compile.
                warm_at = warm_at or time.perf_counter()
                if len(values) < STEPS_A_REPORT[self.device.type] and self._validations_due() == validated:
                    continue
                metrics = self._means(values)
                seconds = self._agreed(time.perf_counter() - warm_at)
                self.position = replace(self.position, seconds=first.seconds + seconds)
                if timed_steps := step - first.step:
                    metrics["samples_per_second"] = timed_steps * self.stepper.share.batch / seconds
                self._report(metrics)
                values.clear()
                if self.stepper.optimizer.momenta:
                    self._agree_on_weights()
                if self._validations_due() > validated:
                    validated = self._validations_due()
                    self._validate_and_save(self.stepper.gradient_shares(batch, step) if self.validator else {})
        return self.model

    def _batch(self, step: int) -> dict[str, Tensor]:
        batch = {name: torch.from_numpy(array) for name, array in self.stream.batch(step).items()}
        if self.device.type != "cuda":
            return batch
        with torch.cuda.device(self.device):  # a new thread would otherwise open a context on GPU 0
            return {name: tensor.pin_memory() for name, tensor in batch.items()}

    def _waiting(self) -> bool:
        """Untrained critics would only damage the networks of a first model, so those wait for them."""
        inherited = set(self.position.inherited)
        return bool(inherited and self.stepper.objective.trains - inherited) and self._done() < NEW_NETWORKS_ALONE

    def _slowed(self) -> dict[str, float]:
        return dict.fromkeys(self.position.inherited, 0 if self._waiting() else INHERITED_RATE)

    def _done(self) -> float:
        steps, minutes = self.settings.steps, self.settings.minutes
        return min(1.0, self.position.step / steps if steps else self.position.seconds / (60 * (minutes or 0)))

    def _validations_due(self) -> int:
        """A first model is scored just before it begins to change, so that a run cannot end below it."""
        return int(self._done() * self.settings.validations) - self._waiting()

    def _agree_on_weights(self) -> None:
        """Two kinds of processor get other weights from one seed, and other updates from Muon's products."""
        if dist.is_initialized():
            for parameter in self.model.nets.parameters():
                dist.broadcast(parameter.detach(), 0)

    def _agreed(self, seconds: float) -> float:
        """Rank 0's clock, so that all workers stop at the same step."""
        if not dist.is_initialized():
            return seconds
        shared = torch.tensor(seconds, dtype=torch.float64, device=self.device)
        dist.broadcast(shared, 0)
        return shared.item()

    def _means(self, values: list[Tensor]) -> dict[str, float]:
        """Every rank sees the same values, so all stop together on one that is not finite."""
        table = torch.stack(values).cpu()
        for step, row in enumerate(table.tolist(), self.position.step - len(values) + 1):
            if broken := [(n, v) for n, v in zip(self.stepper.names, row, strict=True) if not math.isfinite(v)]:
                terms = [item for item in broken if not item[0].endswith(("generators", "discriminators"))]
                cause = ", ".join(f"{name} is {value}" for name, value in terms or broken)
                raise TrainingError(f"stopped before update {step}: {cause}")
        return dict(zip(self.stepper.names, table.mean(0).tolist(), strict=True))

    def _report(self, metrics: dict[str, float], grid: Pixels | None = None) -> None:
        if self.stepper.share.rank == 0:
            self.observer.report(Report(self.position.step, self._done(), metrics, grid))

    def _validate_and_save(self, gradient_shares: dict[str, float]) -> None:
        if self.validator is None:
            self.observer.checkpoint(self.position.step, None, None)
            return
        tries = self.validator.tries(self.model)
        score = self.validator.score(tries)
        parts = {"score": score.value, **asdict(score)}
        metrics = {f"validation/{name}": value for name, value in parts.items()}
        metrics |= {f"gradient_share/{name}": share for name, share in gradient_shares.items()}
        self._report(metrics, self.validator.grid(tries))
        save = partial(checkpoint.save, model=self.model, optimizer=self.stepper.optimizer, position=self.position)
        self.observer.checkpoint(self.position.step, score.value, save)


def _first_model(settings: Settings, manifest: Manifest, init_from: str | None) -> Model:
    if init_from:
        init = Model.load(init_from, settings.seed)
        return Model(replace(init.config, preprocessing=manifest.preprocessing), init.nets)
    assert settings.recipe and settings.size, "the settings are not completed"
    size = size_of(settings.recipe, settings.size)
    config = ModelConfig(settings.recipe, settings.size, size, manifest.preprocessing, learnt=())
    return Model.untrained(config, settings.seed)
