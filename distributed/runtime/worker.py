"""What runs on each Ray Train worker: the node checks, then training from the last complete checkpoint."""

import logging
from collections.abc import Callable
from typing import Any

import ray
import ray.train.torch
import torch
import torch.distributed as dist

from photo2strokes.common import storage
from photo2strokes.common.home import home
from photo2strokes.data_shards.cache import ShardCache
from photo2strokes.distributed.runtime import node_check, rendezvous
from photo2strokes.distributed.runtime.assignment import Assignment, Ready
from photo2strokes.model.training import loop
from photo2strokes.model.training.report import Report


def work(config: dict[str, Assignment]) -> None:
    assignment = config["assignment"]
    settings, manifest, observer = assignment.settings, assignment.manifest, _DriverObserver(assignment)
    torch.set_num_threads(settings.cores)
    logging.getLogger("photo2strokes").addHandler(observer)
    _check_node(assignment)
    on_gpu = settings.device == "cuda"
    rendezvous.join_group("nccl" if on_gpu else "gloo", assignment.rendezvous_folder)
    device, is_rank_zero = ray.train.torch.get_device() if on_gpu else torch.device("cpu"), dist.get_rank() == 0
    # Rank 0 chooses the checkpoint, so that all ranks resume from the same one.
    ranks: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(ranks, (node_check.node_name(), str(device), is_rank_zero and assignment.folder.latest()))
    latest = ranks[0][2]
    if is_rank_zero:
        ray.get(assignment.mailbox.pass_checks.remote())
        assignment.folder.discard_unfinished()
        devices = {node: [each[1] for each in ranks if each[0] == node] for node, _, _ in ranks}
        observer.post(Ready(devices, latest.position.step if latest else 0))
    if assignment.only_check:
        return
    use_cache = settings.cache and storage.is_remote(manifest.url)
    loop.train(
        settings,
        manifest,
        device,
        observer,
        init_from=assignment.init_folder,
        resume_from=latest.url if latest else None,
        cache=ShardCache(home() / "cache", int(1e9 * settings.cache)) if use_cache else None,
    )


def _check_node(assignment: Assignment) -> None:
    """Checks this node. Once earlier workers have passed, an unreachable server is an outage and not a wrong URL."""
    group = ray.util.get_current_placement_group()
    passed_before = ray.get(assignment.mailbox.arrive.remote(assignment.folder.url, group))
    if passed_before:
        storage.expect(assignment.manifest.url)
        storage.expect(assignment.folder.url)
        assignment.lease.check()
    node_check.check(assignment, with_mlflow=not passed_before)


class _DriverObserver(loop.Observer, logging.Handler):
    def __init__(self, assignment: Assignment) -> None:
        super().__init__(logging.WARNING)
        self.assignment, self.unsaved = assignment, list[Report]()
        self.stop = assignment.mailbox.stopped.remote(assignment.folder.url)

    def post(self, message: object) -> None:
        ray.get(self.assignment.mailbox.post.remote(self.assignment.folder.url, message))

    def emit(self, record: logging.LogRecord) -> None:
        self.post(record.getMessage())

    def report(self, report: Report) -> None:
        self.unsaved.append(report)
        self.post(report)

    def checkpoint(self, report: Report, save: Callable[[str], None]) -> None:
        """Saves the checkpoint and then posts its report, so that the driver never logs an unsaved score."""
        self.assignment.lease.check()
        self.assignment.folder.add([*self.unsaved, report], save)
        self.unsaved.clear()
        self.post(report)

    def wants_a_stop(self) -> bool:
        return bool(ray.wait([self.stop], timeout=0)[0])
