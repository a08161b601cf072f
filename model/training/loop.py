"""The one training loop. It uses plain `torch.distributed`, and reports through an observer."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial

import torch
import torch.distributed as dist
from torch import Tensor

from photo2strokes.common.errors import UnresumableError
from photo2strokes.common.threads import in_threads
from photo2strokes.data_shards.cache import ShardCache
from photo2strokes.data_shards.loading.batches import Arrays
from photo2strokes.data_shards.loading.stream import TrainingStream, WorkerBatch
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.model.drawing import Model
from photo2strokes.model.model_config import ModelConfig
from photo2strokes.model.objective import Objective, Weights, terms_of
from photo2strokes.model.recipes import RECIPES
from photo2strokes.model.training import checkpoint
from photo2strokes.model.training.clock import Clock
from photo2strokes.model.training.optimizer import is_discriminator
from photo2strokes.model.training.position import Position
from photo2strokes.model.training.report import SCORE, SCORE_VERSION, Report
from photo2strokes.model.training.settings import ResolvedSettings
from photo2strokes.model.training.step import Batch, Stepper
from photo2strokes.model.training.validation import Tries, Validator

STEPS_PER_REPORT = {"cpu": 10, "cuda": 50}  # a report waits for the device
MAX_SECONDS_UNSAVED = 300
CPU_CORES_PER_LOADER = 4
WARM_UP_STEPS = 20
FROZEN_FRACTION = 0.1  # of the run, for which pretrained networks are frozen if others start untrained
FINAL_RATE = 0.05  # of the peak learning rate


class Observer:
    """Receives a run's reports and checkpoints, and can ask it to stop. Only rank 0 calls it."""

    def report(self, report: Report) -> None:
        pass

    def checkpoint(self, report: Report, save: Callable[[str], None]) -> None:
        """Stores a checkpoint by calling `save` with a folder. The report has the score, if this is a validation."""

    def wants_a_stop(self) -> bool:
        return False


def train(
    settings: ResolvedSettings,
    manifest: Manifest,
    device: torch.device,
    observer: Observer,
    *,
    init_from: str | None = None,
    resume_from: str | None = None,
    cache: ShardCache | None = None,
) -> Model:
    """Trains as one worker until the end or a requested stop, and saves a checkpoint there."""
    return _Run(settings, manifest, device, observer, init_from, resume_from, cache).run()


def learning_rate(peak: float, step: int, done: float) -> float:
    """Returns the learning rate: a short linear warm-up, then cosine decay."""
    decay = FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * min(done, 1))) / 2
    return peak * min(1, (step + 1) / WARM_UP_STEPS) * decay


class _Run:
    def __init__(
        self,
        settings: ResolvedSettings,
        manifest: Manifest,
        device: torch.device,
        observer: Observer,
        init_from: str | None,
        resume_from: str | None,
        cache: ShardCache | None,
    ) -> None:
        self.settings, self.device, self.observer = settings, device, observer
        rank, workers = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        worker_batch = WorkerBatch(settings.batch, rank, workers)
        self.model = Model.load(resume_from) if resume_from else _initial_model(settings, manifest, init_from)
        self.model.nets.to(device)
        self._sync_weights()
        weights, config = Weights(settings.alpha, settings.lambda_, settings.gamma), self.model.config
        start = Model.load(init_from) if init_from and self.model.nets.FINDS_EDGES else None
        terms = terms_of(RECIPES[config.recipe], has_photos=manifest.has_photos)
        if start and start.config.saw_photos and not manifest.has_photos:
            # Synthetic photos alone would make it forget real ones.
            terms = tuple(term for term in terms if "exercises" in term.needs)
        objective = Objective(terms, weights)
        self.stepper = Stepper(self.model.nets, objective, worker_batch, settings.seed, fast=settings.fast)
        self.position = Position(inherited=config.learnt)
        learnt = tuple(sorted(objective.trains.union(config.learnt)))
        self.model = Model(replace(config, learnt=learnt), self.model.nets)
        if resume_from:
            self.position = Position.read(resume_from)
            checkpoint.restore_optimizer(resume_from, self.stepper.optimizer)
        self.stream = TrainingStream(
            manifest,
            worker_batch,
            settings.seed,
            config.size.image,
            objective.needs,
            batch_maker=config.family.batch_maker(),
            cache=cache,
            # Plain edges would make it forget what it knows of things.
            find_edges=start.nets.to(device).edges if start and start.config.draws else None,
        )
        self.validator = Validator.of(self.model, manifest) if rank == 0 else None
        self.first_drawings: Tries = []
        """Those of the starting model, to show beside the later ones."""
        self.starts_from_a_model = bool(init_from) and not resume_from
        self.clock = Clock()

    def run(self) -> Model:
        if self.starts_from_a_model and not self._frozen():
            self._validate_and_save(None)
        first = saved = self.position
        on_gpu = self.device.type == "cuda"
        cores = self.settings.cores
        loaded = self.stream.batches(first.step, cores if on_gpu else 1 + cores // CPU_CORES_PER_LOADER)
        with closing(loaded), closing(in_threads(self._as_tensors, loaded, threads=1)) as batches:
            values: list[Tensor] = []
            validated, clock, stopping = self._validations_due(), self.clock, False
            while self._done() < 1 and not stopping:
                with clock.doing("waiting_for_data"):
                    step, batch = self.position.step, next(batches)
                rate = learning_rate(self.settings.learning_rate, step, self._done())
                values.append(self.stepper.step(batch, step, rate, self._rate_factors()))
                self.position = replace(self.position, step=step + 1)
                reading, is_full = clock.read(), len(values) == STEPS_PER_REPORT[self.device.type]
                reporting = is_full or self._validations_due() > validated
                if reporting or not on_gpu:  # the broadcast waits for the device
                    seconds, stopping = self._sync_clock_and_stop(reading)
                if not (reporting or stopping):
                    continue
                counted = clock.lap(seconds, is_full=is_full)
                self.position = replace(self.position, seconds=self.position.seconds + counted)
                self._report(values, (step - first.step) * self.stepper.worker_batch.global_size, seconds)
                values.clear()
                if self.stepper.optimizer.momenta:
                    self._sync_weights()
                if self._validations_due() > validated:
                    validated, saved = self._validations_due(), self.position
                    self._validate_and_save(batch)
                elif stopping or self.position.seconds - saved.seconds >= MAX_SECONDS_UNSAVED:
                    saved = self.position
                    self._save({})
        return self.model

    def _as_tensors(self, arrays: Arrays) -> dict[str, Tensor]:
        batch = {name: torch.from_numpy(array) for name, array in arrays.items()}
        if self.device.type != "cuda":
            return batch
        with torch.cuda.device(self.device):  # a new thread would otherwise open a context on GPU 0
            return {name: tensor.pin_memory() for name, tensor in batch.items()}

    def _frozen(self) -> bool:
        """Returns whether the pretrained networks are still frozen. Untrained discriminators would damage them."""
        inherited = set(self.position.inherited)
        return bool(inherited and self.stepper.objective.trains - inherited) and self._done() < FROZEN_FRACTION

    def _rate_factors(self) -> dict[str, float]:
        return dict.fromkeys(self.position.inherited, 0 if self._frozen() else self.model.nets.PRETRAINED_RATE)

    def _done(self) -> float:
        steps, minutes = self.settings.steps, self.settings.minutes
        return min(1.0, max(self.position.step / steps, self.position.seconds / (60 * minutes)))

    def _validations_due(self) -> int:
        """Returns how many validations are due. One is added at unfreezing, so a run cannot end below its start."""
        return int(self._done() * self.settings.validations) - self._frozen()

    def _sync_weights(self) -> None:
        """Broadcasts rank 0's weights. Different processors round the seeded init and Muon's matmuls differently."""
        if dist.is_initialized():
            for parameter in self.model.nets.parameters():
                dist.broadcast(parameter.detach(), 0)

    def _sync_clock_and_stop(self, seconds: float) -> tuple[float, bool]:
        """Returns rank 0's clock and stop request, so that all workers stop at the same step."""
        stopping = self.stepper.worker_batch.rank == 0 and self.observer.wants_a_stop()
        if not dist.is_initialized():
            return seconds, stopping
        shared = torch.tensor([seconds, stopping], dtype=torch.float64, device=self.device)
        dist.broadcast(shared, 0)
        return float(shared[0]), bool(shared[1])

    def _means(self, values: list[Tensor]) -> dict[str, float]:
        """Returns each metric's mean, or raises if one is not finite. All ranks see the same values, so all stop."""
        table = torch.stack(values).cpu()
        for step, row in enumerate(table.tolist(), self.position.step - len(values) + 1):
            if broken := [(n, v) for n, v in zip(self.stepper.names, row, strict=True) if not math.isfinite(v)]:
                terms = [item for item in broken if not item[0].endswith(("generators", "discriminators"))]
                cause = ", ".join(f"{name} is {value}" for name, value in terms or broken)
                raise UnresumableError(f"stopped before update {step}: {cause}")
        return dict(zip(self.stepper.names, table.mean(0).tolist(), strict=True))

    def _report(self, values: list[Tensor], timed_samples: int, seconds: float) -> None:
        metrics = self._means(values) | ({"samples_per_second": timed_samples / seconds} if timed_samples else {})
        if self.stepper.worker_batch.rank == 0:
            with self.clock.doing("logging"):
                self.observer.report(Report(self.position.step, self._done(), metrics))

    def _validate_and_save(self, last_batch: Batch | None) -> None:
        if self.validator is None:
            return
        with self.clock.doing("validation"):
            shares = self.stepper.gradient_shares(last_batch, self.position.step - 1) if last_batch else {}
            tries = self.validator.tries(self.model)
            score, grid = self.validator.score(tries), self.validator.grid(*self.first_drawings, *tries[:2])
        if not last_batch:
            self.first_drawings = tries[:1]
        metrics = {SCORE: score.value} | {f"validation/{name}": value for name, value in asdict(score).items()}
        metrics |= {f"gradient_share/{name}": share for name, share in shares.items()}
        self._save(metrics | self.clock.shares(), grid)

    def _save(self, metrics: dict[str, float], grid: Pixels | None = None) -> None:
        if self.stepper.worker_batch.rank == 0:
            report = Report(self.position.step, self._done(), metrics, grid)
            position = replace(self.position, score=report.score, is_end=report.done == 1, score_version=SCORE_VERSION)
            save = partial(checkpoint.save, model=self.model, optimizer=self.stepper.optimizer, position=position)
            with self.clock.doing("checkpoints"):
                self.observer.checkpoint(report, save)


def _initial_model(settings: ResolvedSettings, manifest: Manifest, init_from: str | None) -> Model:
    if init_from:
        init = Model.load(init_from)
        model = Model.untrained(replace(init.config, recipe=settings.recipe), settings.seed)
        # An ablation may lack the translators.
        kept = tuple(name for name in init.config.learnt if list(model.nets.get_submodule(name).parameters()))
        if not init.config.saw_photos:  # then at most a small part of one discriminator has learnt
            kept = tuple(name for name in kept if not is_discriminator(name))
        for name in kept:
            model.nets.get_submodule(name).load_state_dict(init.nets.get_submodule(name).state_dict())
        return Model(replace(model.config, preprocessing=manifest.preprocessing, learnt=kept), model.nets)
    return Model.untrained(ModelConfig.untrained(settings.recipe, settings.size, manifest.preprocessing), settings.seed)
