"""Runs the workers on Ray Train, restarts them when one is lost, and forwards their messages."""

import math
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import ray
import ray.train

from photo2strokes.common.errors import HelperLostError, InputError, OutageError, TrainingError, without_secrets
from photo2strokes.distributed.runtime.assignment import Assignment, Lost, Message
from photo2strokes.distributed.runtime.ray_internals import PrivateClusterTrainer, Trainer, WaitLimit
from photo2strokes.distributed.runtime.rendezvous import ManualRendezvousConfig
from photo2strokes.distributed.runtime.worker import work

MAX_FAILURES_WITHOUT_PROGRESS = 4
MINUTES_TO_GET_NODES = 30


class NoWorkersError(OutageError):
    pass


def fit(assignment: Assignment, on_message: Callable[[Message], None]) -> None:
    """Trains until the run ends, or until it is asked to stop and has saved a checkpoint.

    Ray's own restarts are off, as they would also retry after a divergence or a damaged shard.
    """
    failures, reached = 0, assignment.folder.latest()
    while True:
        try:
            with tempfile.TemporaryDirectory() as scratch, _forwarding(assignment, on_message):
                _trainer(assignment, scratch).fit()
            return
        except (ray.train.TrainingFailedError, ray.exceptions.RayActorError) as error:
            ray.get(assignment.mailbox.free.remote(assignment.folder.url))
            _raise_if_final(error)
            latest = assignment.folder.latest()
            failures, reached = 1 + failures * (latest == reached), latest
            if failures == MAX_FAILURES_WITHOUT_PROGRESS or assignment.only_check:
                raise TrainingError(f"the workers keep failing: {_cause(error)}") from error
            on_message(Lost(_cause(error)))


def _raise_if_final(error: Exception) -> None:
    if isinstance(error, ray.train.ControllerError):
        raise NoWorkersError(f"Ray did not start the workers: {_cause(error.controller_failure)}") from error
    # Look for the root cause: after one worker fails, the others only report a closed connection.
    for failure in getattr(error, "worker_failures", {}).values():
        if isinstance(failure, InputError | OutageError | TrainingError) and not isinstance(failure, HelperLostError):
            raise failure from None


def _cause(error: Exception) -> str:
    failures = getattr(error, "worker_failures", {}).values() or [error]
    # Ray wraps an error once or twice, under a heading that says only where it was raised.
    inner = (getattr(each, "cause", None) or getattr(each, "health_check_failure", None) or each for each in failures)
    first_lines = (f"{type(failure).__name__}: {failure}".splitlines()[0][:300] for failure in inner)
    return without_secrets(" | ".join(dict.fromkeys(first_lines)))


def _trainer(assignment: Assignment, scratch: str) -> Trainer:
    settings, on_gpus = assignment.settings, assignment.settings.device == "cuda"
    train: Any = ray.train  # mypy would see Train V1's classes under these names
    minimum, maximum = settings.workers.minimum, settings.workers.maximum
    return (PrivateClusterTrainer if assignment.rendezvous_folder else Trainer)(
        work,
        train_loop_config={"assignment": assignment},
        torch_config=ManualRendezvousConfig(),
        scaling_config=train.ScalingConfig(
            num_workers=maximum if minimum == maximum else (minimum, maximum),
            use_gpu=on_gpus,
            resources_per_worker={"CPU": settings.cores},
            placement_strategy="SPREAD" if assignment.only_check else "PACK",
        ),
        run_config=train.RunConfig(
            name="train",
            storage_path=scratch,  # Ray's files are not needed after this call; see runs/run_folder.py
            # Each attempt to get nodes times out after a minute.
            failure_config=train.FailureConfig(controller_failure_limit=math.ceil(MINUTES_TO_GET_NODES)),
            callbacks=[WaitLimit(MINUTES_TO_GET_NODES)],
        ),
    )


@contextmanager
def _forwarding(assignment: Assignment, on_message: Callable[[Message], None]) -> Iterator[None]:
    finished = threading.Event()

    def forward() -> None:
        is_last_round = False
        while not is_last_round:
            is_last_round = finished.is_set()
            for message in ray.get(assignment.mailbox.collect.remote(assignment.folder.url, 0.25)):
                on_message(message)

    with ThreadPoolExecutor(1) as pool:
        forwarding = pool.submit(forward)
        try:
            yield
        finally:
            finished.set()
        forwarding.result()
