"""A trained model: drawing with it, and keeping it as safetensors with a JSON config."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from photo2strokes.data_shards import raster, storage, stroke5
from photo2strokes.data_shards.errors import InputError
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketch import Sketch
from photo2strokes.model.model_config import WEIGHTS_FILE, ModelConfig
from photo2strokes.model.networks import Networks
from photo2strokes.model.noise import Noise
from photo2strokes.model.photo_networks import from_pixels, to_pixels
from photo2strokes.model.recipes import RECIPES
from photo2strokes.model.settings import TEMPERATURE


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    nets: Networks

    @classmethod
    def untrained(cls, config: ModelConfig, seed: int) -> Self:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return cls(config, RECIPES[config.recipe].networks(config.size))

    @classmethod
    def load(cls, folder: str) -> Self:
        model = cls.untrained(ModelConfig.read(folder), seed=0)
        url = storage.join(folder, WEIGHTS_FILE)
        try:
            model.nets.load_state_dict(read_tensors(url))
        except RuntimeError as error:
            raise InputError(f"{url}: the weights do not fit the model's config") from error
        return model

    @property
    def imagines(self) -> bool:
        return RECIPES[self.config.recipe].imagines

    def save(self, folder: str) -> None:
        write_tensors(storage.join(folder, WEIGHTS_FILE), self.nets.state_dict())
        self.config.write(folder)

    def draw(self, photos: Sequence[Pixels], seeds: Sequence[int], temperature: float = TEMPERATURE) -> list[Sketch]:
        """Draws preprocessed photos in the unit square. Each has its own seed, so the batch does not matter."""
        pixels = torch.from_numpy(np.stack([raster.resize(photo, self.config.size.image) for photo in photos]))
        return self._sketches(self.nets.draw, from_pixels(pixels.to(self.nets.device)), seeds, temperature)

    def redraw(
        self, sketches: Sequence[Sketch], seeds: Sequence[int], temperature: float = TEMPERATURE
    ) -> list[Sketch]:
        return self._sketches(self.nets.redraw, self._points(sketches), seeds, temperature)

    @torch.no_grad()
    def imagine(self, sketches: Sequence[Sketch]) -> list[Pixels]:
        if not self.imagines:
            raise InputError(f"a {self.config.recipe} model never learns to imagine photos")
        return list(to_pixels(self.nets.imagine(self._points(sketches))).contiguous().cpu().numpy())

    def _points(self, sketches: Sequence[Sketch]) -> Tensor:
        prepared = [sketch.prepared(self.config.preprocessing) for sketch in sketches]
        points = stroke5.from_sketches(prepared, self.config.preprocessing.max_points)
        return torch.from_numpy(points).to(self.nets.device)

    @torch.no_grad()
    def _sketches(
        self, path: Callable[[Tensor, Tensor, float], Tensor], inputs: Tensor, seeds: Sequence[int], temperature: float
    ) -> list[Sketch]:
        if not 0 < temperature <= 2:
            raise InputError(f"the temperature must be above 0 and at most 2, not {temperature}")
        if min(seeds) < 0:
            raise InputError(f"the seed must be 0 or more, not {min(seeds)}")
        # Drawn on the CPU, so that a seed means the same on every device.
        source, steps = Noise(1, slice(1), torch.device("cpu")), self.config.preprocessing.max_points
        noise = torch.cat([self.nets.drawing_noise(source.seed(seed), steps) for seed in seeds])
        drawn = path(inputs, noise.to(inputs.device), temperature)
        return [stroke5.to_sketch(points) for points in drawn.cpu().numpy()]


def write_tensors(url: str, tensors: dict[str, Tensor]) -> None:
    # Copies, as cuDNN keeps an LSTM's weights in one buffer and safetensors refuses shared memory.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    storage.write(url, safetensors.torch.save(copies))


def read_tensors(url: str) -> dict[str, Tensor]:
    with storage.blame(url, SafetensorError):
        return safetensors.torch.load(storage.read(url))
