"""The assignment that the driver sends to the workers, and the messages that come back."""

from dataclasses import dataclass
from typing import Any

from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.distributed.runs.lease import Lease
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.model.training.report import Report
from photo2strokes.model.training.settings import ResolvedSettings


@dataclass(frozen=True)
class Assignment:
    settings: ResolvedSettings
    manifest: Manifest
    folder: RunFolder
    lease: Lease
    init_folder: str | None
    code: str
    """The fingerprint of the driver's source."""
    torch_release: str
    mlflow_server: str | None
    """The server's URL without credentials, or None if the store is not a server."""
    rendezvous_folder: str | None
    mailbox: Any
    only_check: bool = False


@dataclass(frozen=True)
class Ready:
    """Sent when every worker has passed its checks."""

    devices: dict[str, list[str]]
    """The workers' devices, by node."""
    step: int

    @property
    def description(self) -> str:
        nodes = "; ".join(f"{node}: {', '.join(devices)}" for node, devices in self.devices.items())
        count = sum(map(len, self.devices.values()))
        return f"{count} worker{'s' * (count > 1)} ({nodes})"

    def __str__(self) -> str:
        return f"Training from step {self.step} on {self.description}."


@dataclass(frozen=True)
class Lost:
    cause: str

    def __str__(self) -> str:
        return f"A worker was lost, so all workers restart from the last checkpoint. {self.cause}"


Message = Report | Ready | Lost | str
