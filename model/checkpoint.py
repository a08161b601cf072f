"""A checkpoint: a model folder, plus the optimiser and how far the run has come."""

from dataclasses import asdict, dataclass

import torch

from photo2strokes.data_shards import storage
from photo2strokes.data_shards.versioned import Format
from photo2strokes.model.drawing import Model, read_tensors, write_tensors

FORMAT = Format("checkpoint", 1, "checkpoint.json")
OPTIMIZER_FILE = "optimizer.safetensors"


@dataclass(frozen=True)
class Position:
    """All that resuming needs beside the tensors: data and noise follow from the step."""

    step: int = 0
    seconds: float = 0.0


def save(folder: str, model: Model, optimizer: torch.optim.Optimizer, position: Position) -> None:
    model.save(folder)
    moments = {
        f"{name}/{key}": tensor
        for name, parameter in model.nets.named_parameters()
        for key, tensor in optimizer.state[parameter].items()
    }
    write_tensors(storage.join(folder, OPTIMIZER_FILE), moments)
    FORMAT.write(folder, asdict(position))  # last, so that a folder with it is whole


def read_position(folder: str) -> Position:
    return FORMAT.read(folder, lambda fields: Position(**fields))


def restore_optimizer(folder: str, model: Model, optimizer: torch.optim.Optimizer) -> None:
    parameters = dict(model.nets.named_parameters())
    for label, tensor in read_tensors(storage.join(folder, OPTIMIZER_FILE)).items():
        name, key = label.split("/")
        optimizer.state[parameters[name]][key] = tensor.to(model.nets.device)
