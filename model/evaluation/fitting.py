"""Trains a judge once, from a fixed seed, and caches it under a hash of what it learnt from."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from photo2strokes.model.accelerate import has_bfloat16
from photo2strokes.model.devices import choose_device
from photo2strokes.model.drawing import read_tensors, write_tensors

SEED = 0
Network = TypeVar("Network", bound=nn.Module)


@cache
def best_device() -> torch.device:
    return torch.device(choose_device())


def fingerprint(*ingredients: object) -> str:
    return hashlib.sha256(json.dumps(ingredients).encode()).hexdigest()[:16]


def cached(file: Path, build: Callable[[], Network], fit: Callable[[Network], None]) -> Network:
    """Returns the network with its weights from `file`, which is first made by `fit` if it is missing."""
    with torch.random.fork_rng():
        torch.manual_seed(SEED)
        network = build().to(best_device())
        if file.exists():
            network.load_state_dict(read_tensors(str(file)))
        else:
            fit(network.train())
            write_tensors(str(file), network.state_dict())
    return network.eval()


def minimise(network: nn.Module, loss: Callable[[int], Tensor], steps: int, peak_rate: float, label: str) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, peak_rate, total_steps=steps, pct_start=0.15)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):  # a short run must still forget the statistics it began with
            layer.momentum = min(0.5, max(0.1, 20 / steps))
    device = best_device()
    for step in trange(steps, desc=f"Training the {label} judge, once", mininterval=5):
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            value = loss(step)
        value.backward()
        optimizer.step()
        schedule.step()


def rank(scores: Tensor, right: Tensor) -> np.ndarray:
    """Returns the rank of each row's `right` score among its scores, from 1. A tie or a NaN counts against it."""
    return (~(scores < right[:, None])).sum(1).numpy()


@torch.no_grad()
def outputs(network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    return torch.cat([network(part.to(best_device())).cpu() for part in images.split(64)])
