"""The retrieval judge: one network, fine-tuned on the training pairs, embeds sketches and photos to match them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from photo2strokes.data_shards import shards
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.evaluation import canvas, fitting
from photo2strokes.model.evaluation.resnet import Backbone, ResNet

VERSION = 1
SIDE, STAGES, CELLS = 112, 3, 4
PHOTOS_PER_STEP, PASSES, MAX_STEPS = 32, 15, 3000
TEMPERATURE = 0.07


class RetrievalJudge:
    def __init__(self, manifest: Manifest, backbone: Backbone, cache: Path) -> None:
        train = [shard.sha256 for shard in manifest.shards if shard.split == "train"]
        self.id = fitting.fingerprint(VERSION, train, backbone.hash)
        file = cache / f"retrieval-{self.id}.safetensors"
        self.network = fitting.cached(file, lambda: backbone.network(STAGES), lambda net: _fit(net, manifest))

    def ranks(self, sketches: Sequence[Sketch], owners: Sequence[int], gallery: Sequence[Pixels]) -> np.ndarray:
        """Returns the rank of each sketch's own photo in the gallery, from 1."""
        queries, photos = (
            fitting.outputs(lambda images: _embed(self.network, images), images)
            for images in (canvas.render(sketches, SIDE), canvas.photo_tensor(gallery, SIDE))
        )
        similarity = queries @ photos.T
        return fitting.rank(similarity, similarity[range(len(owners)), list(owners)])


def _embed(network: ResNet, images: Tensor) -> Tensor:
    """Embeds images as a coarse grid of features, not their mean, as the layout tells which photo a sketch shows."""
    return F.normalize(F.adaptive_avg_pool2d(network(images).float(), CELLS).flatten(1))


def _fit(network: ResNet, manifest: Manifest) -> None:
    pairs = shards.read_pairs(manifest, "train", SIDE)
    photos, sketches = canvas.photo_tensor(pairs.photos, SIDE), canvas.render(pairs.sketches, SIDE)
    sketches_of = [np.flatnonzero(pairs.owners == photo) for photo in np.unique(pairs.owners)]
    random, device = np.random.default_rng(fitting.SEED), fitting.best_device()
    count = min(PHOTOS_PER_STEP, len(sketches_of))

    def loss(step: int) -> Tensor:
        """Returns the triplet loss in its N-pair form: each sketch against its photo and all the others at once."""
        chosen = [random.choice(sketches_of[photo]) for photo in random.choice(len(sketches_of), count, replace=False)]
        flip = torch.rand(count) < 0.5
        with torch.autocast(device.type, enabled=False):
            drawn = canvas.jitter(sketches[chosen].to(device), flip, 0.06).expand(-1, 3, -1, -1)
            shown = canvas.jitter(photos[pairs.owners[chosen]].to(device), flip, 0.04)[:, torch.randperm(3)]
        queries, targets = _embed(network, torch.cat([drawn, shown])).chunk(2)
        logits = (queries[:, None] * targets).sum(-1) / TEMPERATURE
        return F.cross_entropy(logits, torch.arange(count, device=device))

    steps = int(np.clip(PASSES * len(sketches) // count, 20, MAX_STEPS))
    fitting.minimise(network, loss, steps, 1e-3, "retrieval")
