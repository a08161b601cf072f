"""A checkpoint: a model folder, plus the optimiser and how far the run has come."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from photo2strokes.data_shards import storage
from photo2strokes.data_shards.versioned import Format
from photo2strokes.model.drawing import Model, read_tensors, write_tensors
from photo2strokes.model.optimizer import Optimizer

FORMAT = Format("checkpoint", 1, "checkpoint.json")
OPTIMIZER_FILE = "optimizer.safetensors"


@dataclass(frozen=True)
class Position:
    """All that resuming needs beside the tensors: data and noise follow from the step."""

    step: int = 0
    seconds: float = 0.0
    inherited: Sequence[str] = ()
    """The networks that the run's first model brought, which learn more slowly than new ones."""


def save(folder: str, model: Model, optimizer: Optimizer, position: Position) -> None:
    model.save(folder)
    write_tensors(storage.join(folder, OPTIMIZER_FILE), optimizer.state())
    FORMAT.write(folder, asdict(position))  # last, so that a folder with it is whole


def read_position(folder: str) -> Position:
    return FORMAT.read(folder, lambda fields: Position(**fields))


def restore_optimizer(folder: str, optimizer: Optimizer) -> None:
    optimizer.restore(read_tensors(storage.join(folder, OPTIMIZER_FILE)))
