"""The recognition judge: a CNN, trained on a labelled sketch set, that ranks the classes a sketch may show."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import tqdm

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.common.input_files import InputFiles
from photo2strokes.data_shards.formats.readers import sketch_files
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.evaluation import canvas, fitting
from photo2strokes.model.evaluation.resnet import ResidualBlock

VERSION = 1
SIDE, BATCH = 48, 128
PASSES, MIN_STEPS, SMALL_SET_PASSES = 3, 2000, 30
MAX_PER_CLASS, HELD_OUT_EVERY = 500, 10
HASHED_BYTES = 2**23  # of a file: more than MAX_PER_CLASS sketches take, and a class of Quick, Draw! can have gigabytes


class LabelledSet:
    """Sketches by class, from a file per class (as in Quick, Draw!) or a folder per class (as in TU-Berlin)."""

    def __init__(self, url: str, right_classes: Sequence[str]) -> None:
        self.files: dict[str, list[str]] = {}
        self.inputs = InputFiles()
        for name, file in self.inputs.find(url, sketch_files.SKETCH_SUFFIXES).items():
            *folders, file_name = name.split("/")
            self.files.setdefault(folders[-1] if folders else file_name.partition(".")[0], []).append(file)
        if self.inputs.unreadable:
            raise self.inputs.unreadable[0]
        self.classes = sorted(self.files)
        if unknown := [name for name in right_classes if name not in self.files]:
            raise InputError(f"{url} has no class {unknown[0]!r}; it has {', '.join(self.classes[:8])}, ...")
        if len(self.classes) <= len(set(right_classes)):
            raise InputError(f"{url}: recognition needs other classes beside the right ones")
        self.right = [self.classes.index(name) for name in right_classes]

    def sketches(self, name: str) -> list[Sketch]:
        found = []
        for item in sketch_files.read_sketches(self.files[name]):
            if isinstance(item, InputError):
                raise item
            found.append(item.sketch)
            if len(found) == MAX_PER_CLASS:
                break
        return found

    def hash(self) -> str:
        digest = hashlib.sha256()
        for name in self.classes:
            for file in self.files[name]:
                if (size := storage.size(file)) > HASHED_BYTES:
                    digest.update(f"{name}{size}".encode() + storage.read_range(file, 0, HASHED_BYTES))
                else:
                    digest.update(name.encode() + storage.read(file))
        return digest.hexdigest()


class RecognitionJudge:
    def __init__(self, labelled: LabelledSet, cache: Path) -> None:
        self.labelled, self.id = labelled, fitting.fingerprint(VERSION, labelled.hash())
        file = cache / f"recognition-{self.id}.safetensors"
        self.network = fitting.cached(file, lambda: _Classifier(len(labelled.classes)), self._fit)

    @property
    def held_out_accuracy(self) -> dict[str, float]:
        return dict(zip(("at_1", "at_10"), self.network.accuracy.tolist(), strict=True))

    def ranks(self, sketches: Sequence[Sketch]) -> np.ndarray:
        """Returns the rank of each sketch's likeliest right class, from 1."""
        logits = fitting.outputs(self.network, canvas.render(sketches, SIDE))
        return fitting.rank(logits, logits[:, self.labelled.right].amax(1))

    def _fit(self, network: "_Classifier") -> None:
        classes = tqdm(self.labelled.classes, "Reading the labelled sketches", mininterval=5)
        by_class = [canvas.render(self.labelled.sketches(name), SIDE) for name in classes]
        images = torch.cat(by_class)
        labels = torch.cat([torch.full((len(part),), label) for label, part in enumerate(by_class)])
        held_out = torch.cat([torch.arange(len(part)) % HELD_OUT_EVERY == 1 for part in by_class])
        train, device = (~held_out).nonzero()[:, 0], fitting.best_device()
        batch = min(BATCH, len(train))
        steps = max(PASSES * len(train) // batch, min(MIN_STEPS, SMALL_SET_PASSES * len(train) // batch))
        order = torch.cat([train[torch.randperm(len(train))] for _ in range(steps * batch // len(train) + 1)])

        def loss(step: int) -> Tensor:
            chosen = order[step * batch : (step + 1) * batch]
            with torch.autocast(device.type, enabled=False):
                seen = canvas.jitter(images[chosen].to(device), torch.rand(batch) < 0.5, 0.04)
            return F.cross_entropy(network(seen), labels[chosen].to(device), label_smoothing=0.1)

        fitting.minimise(network, loss, steps, 4e-3, "recognition")
        if not held_out.any():
            raise InputError("recognition needs at least two sketches of a class")
        logits = fitting.outputs(network.eval(), images[held_out])
        ranks = fitting.rank(logits, logits.gather(1, labels[held_out, None])[:, 0])
        network.accuracy.copy_(torch.tensor([(ranks <= top).mean() for top in (1, 10)]))


class _Classifier(nn.Module):
    accuracy: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("accuracy", torch.zeros(2))  # cached with the weights
        self.layers = nn.Sequential(
            nn.Conv2d(1, 32, 5, 2, 2, bias=False),
            nn.BatchNorm2d(32),
            nn.ReLU(),
            ResidualBlock(32, 64, 2),
            ResidualBlock(64, 128, 2),
            ResidualBlock(128, 256, 2),
            nn.Flatten(),
            nn.Linear(256 * (SIDE // 16) ** 2, classes),
        )

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.layers((1 - images / 255).to(memory_format=torch.channels_last))
        return logits
