"""Recognition and retrieval on the frozen features of ViT-B/16, which takes no part in training or drawing."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from photo2strokes.data_shards.raster import Pixels
from photo2strokes.model.drawing import read_tensors, write_tensors
from photo2strokes.model.evaluation import fitting
from photo2strokes.model.pretrained import VIT

VERSION = 1
SIDE, BATCH = 224, 16
PROBE_DECAY, PROBE_STEPS = 0.01, 60


class FeatureJudge:
    def __init__(self, cache: Path) -> None:
        self.cache, self.id = cache, fitting.fingerprint(VERSION, VIT.revision)

    @cached_property
    def _network(self) -> Any:
        return VIT.load("ViTModel", add_pooling_layer=False).to(fitting.best_device())

    @torch.no_grad()
    def features(self, images: Sequence[Pixels]) -> Tensor:
        """Returns each image's class token. They are cached by the images' content."""
        file = self.cache / f"features-{self.id}.safetensors"
        known = read_tensors(str(file)) if file.exists() else {}
        keys = [hashlib.sha256(image.tobytes()).hexdigest()[:24] for image in images]
        new = [(key, image) for key, image in zip(keys, images, strict=True) if key not in known]
        for start in tqdm(range(0, len(new), BATCH), "Judging", leave=False, disable=None):
            names, batch = zip(*new[start : start + BATCH], strict=True)
            squares = torch.cat(list(map(_network_input, batch))).to(self._network.device, self._network.dtype)
            known.update(zip(names, self._network(squares).last_hidden_state[:, 0].float().cpu().clone(), strict=True))
        if new:
            write_tensors(str(file), known)
        return torch.stack([known[key] for key in keys])


def retrieval_ranks(sketches: Tensor, owners: Sequence[int], photos: Tensor) -> np.ndarray:
    """Returns the rank of each sketch's own photo, by the cosine of features that are centred on each side."""
    similarity = F.normalize(sketches - sketches.mean(0)) @ F.normalize(photos - photos.mean(0)).T
    return fitting.rank(similarity, similarity[range(len(owners)), list(owners)])


class Probe:
    """A logistic regression from the features of people's sketches to their classes."""

    def __init__(self, features: Tensor, classes: Sequence[str]) -> None:
        self.mean, self.scale = features.mean(0), features.std(0).mean()
        self.classes = sorted(set(classes))
        self.weights = torch.zeros(features.shape[1], len(self.classes), requires_grad=True)
        labels = torch.tensor([self.classes.index(name) for name in classes])
        optimizer = torch.optim.LBFGS([self.weights], max_iter=PROBE_STEPS, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            value = F.cross_entropy(self._logits(features), labels) + PROBE_DECAY / 2 * self.weights.square().sum()
            torch.autograd.backward(value)
            return value

        optimizer.step(loss)

    def recognised(self, features: Tensor, classes: Sequence[str]) -> np.ndarray:
        guesses = self._logits(features).argmax(1).tolist()
        return np.array([self.classes[guess] == name for guess, name in zip(guesses, classes, strict=True)])

    def _logits(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.scale @ self.weights


def _network_input(image: Pixels) -> Tensor:
    pixels = torch.from_numpy(image.copy()).permute(2, 0, 1)[None] / 127.5 - 1
    return F.interpolate(pixels, (SIDE, SIDE), mode="bilinear", antialias=True)
