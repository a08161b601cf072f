"""What runs on each Ray Train worker: the loop, with its reports and checkpoints passed on."""

import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import ray.train
import ray.train.torch
import torch
from ray.util.queue import Queue

from photo2strokes.data_shards.errors import TrainingError
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.distributed import source_code
from photo2strokes.distributed.capacity import Plan
from photo2strokes.model import loop


@dataclass(frozen=True)
class Assignment:
    plan: Plan
    manifest: Manifest
    init_folder: str | None
    code: str
    reports: Queue
    """Read by the driver, which alone talks to MLflow: a slow server never holds up a step."""


def work(config: dict[str, Assignment]) -> None:
    assignment = config["assignment"]
    if source_code.fingerprint() != assignment.code:
        raise TrainingError(f"a worker runs other code than the driver: it imported {loop.__file__}")
    torch.set_num_threads(assignment.plan.cores_a_worker)
    checkpoint = ray.train.get_checkpoint()
    with checkpoint.as_directory() if checkpoint else nullcontext() as resume_from:
        loop.train(
            assignment.plan.settings,
            assignment.manifest,
            ray.train.torch.get_device(),
            _RayObserver(assignment.reports),
            init_from=assignment.init_folder,
            resume_from=resume_from,
        )


class _RayObserver(loop.Observer):
    def __init__(self, reports: Queue) -> None:
        self.reports = reports

    def report(self, report: loop.Report) -> None:
        self.reports.put(report)

    def checkpoint(self, step: int, score: float | None, save: Callable[[str], None] | None) -> None:
        """`ray.train.report` is a barrier, so it is called only here."""
        with tempfile.TemporaryDirectory() as folder:
            if save:
                save(folder)
            checkpoint = ray.train.Checkpoint.from_directory(folder) if save else None
            ray.train.report({"step": step, "score": score}, checkpoint, checkpoint_dir_name=f"step-{step:08d}")
