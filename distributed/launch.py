"""Runs the workers on Ray Train, starts them again when one is lost, and hands on what they say."""

import math
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import ray
import ray.train
from ray.train.torch import TorchTrainer
from ray.train.v2._internal.execution.callback import ControllerCallback
from ray.train.v2._internal.execution.controller.state import RunningState
from ray.train.v2.api.config import FailureConfig, ScalingConfig

from photo2strokes.data_shards.errors import HelperLostError, InputError, OutageError, TrainingError, without_secrets
from photo2strokes.distributed.assignment import Assignment, Lost, Message
from photo2strokes.distributed.rendezvous import LeftToTheWorkers
from photo2strokes.distributed.worker import work

TRIES_WITHOUT_PROGRESS = 4
MINUTES_TO_GET_NODES = 30


class NoWorkersError(OutageError):
    pass


def fit(assignment: Assignment, on_message: Callable[[Message], None]) -> None:
    """Returns when the run has reached its end, or has been asked to stop and has saved.

    Ray's own restarts are off, as they would also repeat a divergence or a damaged shard.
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
            if failures == TRIES_WITHOUT_PROGRESS or assignment.only_check:
                raise TrainingError(f"the workers keep failing: {_cause(error)}") from error
            on_message(Lost(_cause(error)))


def _raise_if_final(error: Exception) -> None:
    if isinstance(error, ray.train.ControllerError):
        raise NoWorkersError(f"Ray did not start the workers: {_cause(error.controller_failure)}") from error
    # The other workers then fail on a closed connection, which says nothing.
    for failure in getattr(error, "worker_failures", {}).values():
        if isinstance(failure, InputError | OutageError | TrainingError) and not isinstance(failure, HelperLostError):
            raise failure from None


def _cause(error: Exception) -> str:
    failures = getattr(error, "worker_failures", {}).values() or [error]
    # Ray wraps an error once or twice, under a heading that says only where it was raised.
    inner = (getattr(each, "cause", None) or getattr(each, "health_check_failure", None) or each for each in failures)
    first_lines = (f"{type(failure).__name__}: {failure}".splitlines()[0][:300] for failure in inner)
    return without_secrets(" | ".join(dict.fromkeys(first_lines)))


class _WaitLimit(ControllerCallback):
    """Ends a run that has had no workers for too long. Below its minimum, an elastic one would wait for ever."""

    def __init__(self, minutes: float) -> None:
        self.minutes, self.waiting_since = minutes, time.time()

    def after_controller_state_update(self, previous_state: Any, current_state: Any) -> None:
        if isinstance(previous_state, RunningState) or isinstance(current_state, RunningState):
            self.waiting_since = time.time()
        elif time.time() - self.waiting_since > 60 * self.minutes:
            self.waiting_since = time.time()
            raise TimeoutError(f"the cluster had no room for them for {self.minutes:g} minutes")


class _Trainer(TorchTrainer):
    def _register_sigint_handler(self, controller: Any) -> None:
        """Ray's handler would kill the workers before they have saved."""


class _PrivateTrainer(_Trainer):
    def _create_default_callbacks(self) -> list[Any]:
        """A private cluster has no dashboard. Ray's cleaner then frees nothing, and holds up a run's end for 12 s."""
        callbacks = super()._create_default_callbacks()  # type: ignore[misc]  # mypy sees Train V1
        return [each for each in callbacks if type(each).__name__ != "PlacementGroupCleanerCallback"]


def _trainer(assignment: Assignment, scratch: str) -> TorchTrainer:
    settings, on_gpus = assignment.settings, assignment.settings.device == "cuda"
    assert settings.workers and settings.cores
    least, most = settings.workers.least, settings.workers.most
    return (_PrivateTrainer if assignment.rendezvous_folder else _Trainer)(
        work,
        train_loop_config={"assignment": assignment},
        torch_config=LeftToTheWorkers(),
        scaling_config=ScalingConfig(
            num_workers=most if least == most else (least, most),
            use_gpu=on_gpus,
            resources_per_worker={"CPU": settings.cores},
            placement_strategy="SPREAD" if assignment.only_check else "PACK",
        ),
        run_config=ray.train.RunConfig(
            name="train",
            storage_path=scratch,  # nothing of Ray's has to outlast this call; see run_folder.py
            failure_config=FailureConfig(controller_failure_limit=math.ceil(MINUTES_TO_GET_NODES)),  # a minute a try
            callbacks=[_WaitLimit(MINUTES_TO_GET_NODES)],  # type: ignore[list-item]  # mypy sees Train V1
        ),
    )


@contextmanager
def _forwarding(assignment: Assignment, on_message: Callable[[Message], None]) -> Iterator[None]:
    over = threading.Event()

    def forward() -> None:
        is_last_round = False
        while not is_last_round:
            is_last_round = over.is_set()
            for message in ray.get(assignment.mailbox.collect.remote(assignment.folder.url, 0.25)):
                on_message(message)

    with ThreadPoolExecutor(1) as pool:
        forwarding = pool.submit(forward)
        try:
            yield
        finally:
            over.set()
        forwarding.result()
