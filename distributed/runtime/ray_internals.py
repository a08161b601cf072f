"""Every use of Ray's private API. Ray Train has no public hook for any of these; check them when Ray is upgraded."""

import time
from typing import Any

from ray.train.torch import TorchTrainer
from ray.train.v2._internal.execution.callback import ControllerCallback
from ray.train.v2._internal.execution.controller.state import RunningState

CLEANER = "PlacementGroupCleanerCallback"


class WaitLimit(ControllerCallback):
    """Fails a run that has had no workers for too long. An elastic run below its minimum would wait forever."""

    def __init__(self, minutes: float) -> None:
        self.minutes, self.waiting_since = minutes, time.time()

    def after_controller_state_update(self, previous_state: Any, current_state: Any) -> None:
        if isinstance(previous_state, RunningState) or isinstance(current_state, RunningState):
            self.waiting_since = time.time()
        elif time.time() - self.waiting_since > 60 * self.minutes:
            self.waiting_since = time.time()
            raise TimeoutError(f"the cluster had no room for them for {self.minutes:g} minutes")


class Trainer(TorchTrainer):
    def _register_sigint_handler(self, controller: Any) -> None:
        """Does nothing, as signals.py handles Ctrl-C. Ray's handler would kill the workers before they have saved."""


class PrivateClusterTrainer(Trainer):
    def _create_default_callbacks(self) -> list[Any]:
        """Omits Ray's placement group cleaner. Without a dashboard it frees nothing, and delays the end by 12 s."""
        callbacks = super()._create_default_callbacks()  # type: ignore[misc]  # mypy sees Train V1
        return [each for each in callbacks if type(each).__name__ != CLEANER]
