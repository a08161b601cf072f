"""A checkpoint: a model folder, plus the optimiser and how far the run has come."""

from photo2strokes.common import storage
from photo2strokes.model.drawing import Model, read_tensors, write_tensors
from photo2strokes.model.training.optimizer import Optimizer
from photo2strokes.model.training.position import Position

OPTIMIZER_FILE = "optimizer.safetensors"


def save(folder: str, model: Model, optimizer: Optimizer, position: Position) -> None:
    model.save(folder)
    write_tensors(storage.join(folder, OPTIMIZER_FILE), optimizer.state())
    position.write(folder)  # last, so that a folder with it is complete


def restore_optimizer(folder: str, optimizer: Optimizer) -> None:
    optimizer.restore(read_tensors(storage.join(folder, OPTIMIZER_FILE)))
