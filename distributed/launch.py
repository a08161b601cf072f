"""Runs the workers on Ray Train, and hands their reports to the driver as they come."""

import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import ray.train
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.queue import Empty, Queue

from photo2strokes.data_shards.errors import InputError, TrainingError
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.distributed.cluster import Cluster
from photo2strokes.distributed.worker import Assignment, work
from photo2strokes.model.loop import Report

CHECKPOINTS_KEPT = 3  # the best ones; Ray keeps the latest too


@dataclass(frozen=True)
class Checkpoints:
    best: ray.train.Checkpoint
    last: ray.train.Checkpoint
    steps: int


def fit(
    cluster: Cluster, manifest: Manifest, run_id: str, init_folder: str | None, on_report: Callable[[Report], None]
) -> Checkpoints:
    """Ray goes on from the last checkpoint of a run with this name, so the name is the run's unique id."""
    settings, on_gpus = cluster.plan.settings, cluster.plan.settings.device == "cuda"
    assert settings.workers
    backend = "nccl" if on_gpus else "gloo"
    with _forwarded_to(on_report) as reports:
        trainer = TorchTrainer(
            work,
            train_loop_config={"assignment": Assignment(cluster.plan, manifest, init_folder, cluster.code, reports)},
            torch_config=(
                _FileRendezvousConfig(backend, folder=str(cluster.rendezvous_folder))
                if cluster.rendezvous_folder
                else TorchConfig(backend)
            ),
            scaling_config=ray.train.ScalingConfig(
                num_workers=settings.workers, use_gpu=on_gpus, resources_per_worker={"CPU": cluster.plan.cores_a_worker}
            ),
            run_config=ray.train.RunConfig(
                name=run_id,
                storage_path=settings.storage,
                checkpoint_config=ray.train.CheckpointConfig(CHECKPOINTS_KEPT, checkpoint_score_attribute="score"),
            ),
        )
        try:
            result = trainer.fit()
        except SystemExit:  # how Ray answers Ctrl-C and SIGTERM; after Ctrl-C with status 0
            raise KeyboardInterrupt from None
        except ray.train.WorkerGroupError as error:
            # The other workers then fail on a closed connection, which says nothing.
            for failure in error.worker_failures.values():
                if isinstance(failure, InputError | TrainingError):
                    raise failure from None
            raise
    best = result.get_best_checkpoint("score", "max")
    assert best and result.checkpoint and result.metrics, "every run ends with a checkpoint"
    return Checkpoints(best, result.checkpoint, result.metrics["step"])


@contextmanager
def _forwarded_to(on_report: Callable[[Report], None]) -> Iterator[Queue]:
    on_this_node = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    reports, over = Queue(actor_options={"num_cpus": 0, "label_selector": on_this_node}), threading.Event()

    def forward() -> None:
        while not (over.is_set() and reports.empty()):
            try:
                on_report(reports.get(timeout=0.5))
            except Empty:
                continue

    with ThreadPoolExecutor(1) as pool:
        forwarding = pool.submit(forward)
        try:
            yield reports
        finally:
            over.set()
        forwarding.result()


@dataclass
class _FileRendezvousConfig(TorchConfig):
    """torch's usual rendezvous listens on every interface. On one machine a file does the same job."""

    folder: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileRendezvous


class _FileRendezvous(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        url, timeout = f"file://{backend_config.folder}/{uuid.uuid4().hex}", backend_config.timeout_s
        worker_group.execute(_join_group, backend_config.backend, url, timeout)


def _join_group(backend: str, url: str, timeout: int) -> None:
    context = ray.train.get_context()
    dist.init_process_group(
        backend, url, timedelta(seconds=timeout), context.get_world_size(), context.get_world_rank()
    )
