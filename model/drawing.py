"""A trained model: drawing with it, and storing it as safetensors with a JSON config."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.data_shards import raster
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.model_config import WEIGHTS_FILE, ModelConfig
from photo2strokes.model.networks import Networks, from_pixels, mean_of, to_pixels
from photo2strokes.model.recipes import RECIPES
from photo2strokes.model.style import Style

MAX_BATCH, MAX_PIXELS = 64, 2**20  # drawings and photos' pixels per forward pass, which bound memory


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    nets: Networks

    @classmethod
    def untrained(cls, config: ModelConfig, seed: int) -> Self:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            nets = config.family.networks(config.size)
        if not RECIPES[config.recipe].has_translators:
            nets.T_IS, nets.T_SI = nn.Identity(), nn.Identity()
        return cls(config, nets)

    @classmethod
    def load(cls, folder: str, seed: int = 0) -> Self:
        """Loads a saved model. `seed` initialises the networks that its weights file lacks."""
        model = cls.untrained(ModelConfig.read(folder), seed)
        url = storage.join(folder, WEIGHTS_FILE)
        try:
            model._trained_networks().load_state_dict(read_tensors(url))
        except (RuntimeError, AttributeError) as error:
            raise InputError(f"{url}: the weights do not fit the model's config") from error
        return model

    def only_for_drawing(self, device: str) -> Self:
        """Moves the model to `device` and makes G_S's weights column-major: almost 2× faster for small CPU batches."""
        for layer in self.nets.to(device).G_S.modules():
            if isinstance(layer, nn.Linear):
                layer.weight.data = layer.weight.data.T.contiguous().T
        return self

    def save(self, folder: str) -> None:
        write_tensors(storage.join(folder, WEIGHTS_FILE), self._trained_networks().state_dict())
        self.config.write(folder)

    def draw(self, photos: Sequence[Pixels], seeds: Sequence[int], style: Style | None = None) -> list[Sketch]:
        """Draws preprocessed photos in the unit square, each from its own seed.

        Rounding depends on the batch size and can change a sample, so only a photo drawn alone is exactly reproducible.
        """
        style = style or self.nets.DEFAULT_STYLE
        shown = np.stack([self.nets.shown(raster.resize(photo, self.config.size.image), style) for photo in photos])
        return self._draw_in_batches(lambda pixels: self.nets.translate(from_pixels(pixels)), shown, seeds, style)

    def redraw(self, sketches: Sequence[Sketch], seeds: Sequence[int], style: Style | None = None) -> list[Sketch]:
        """Returns each sketch's reconstruction, G_S(E_S(sketch))."""
        points, style = self._sketch_inputs(sketches), style or self.nets.DEFAULT_STYLE
        return self._draw_in_batches(lambda batch: mean_of(self.nets.E_S(batch)), points, seeds, style)

    @torch.no_grad()
    def imagine(self, sketches: Sequence[Sketch]) -> Iterator[Pixels]:
        if not self.config.imagines:
            raise InputError("this model never learnt to imagine photos: it has no G_I")
        for start in range(0, len(sketches), MAX_BATCH):
            points = torch.from_numpy(self._sketch_inputs(sketches[start : start + MAX_BATCH])).to(self.nets.device)
            yield from to_pixels(self.nets.imagine(points)).contiguous().cpu().numpy()

    def _trained_networks(self) -> nn.Module:
        return nn.ModuleDict({name: self.nets.get_submodule(name) for name in self.config.learnt})

    def _sketch_inputs(self, sketches: Sequence[Sketch]) -> np.ndarray:
        prepared = [sketch.prepared(self.config.preprocessing) for sketch in sketches]
        return self.nets.sketch_inputs(prepared, self.config.preprocessing)

    @torch.inference_mode()
    def _draw_in_batches(
        self, encode: Callable[[Tensor], Tensor], inputs: np.ndarray, seeds: Sequence[int], style: Style
    ) -> list[Sketch]:
        if min(seeds) < 0:
            raise InputError(f"the seed must be 0 or more, not {min(seeds)}")
        sketches, count = [], max(1, min(MAX_BATCH // style.tries, MAX_PIXELS // self.config.size.image**2))
        for start in range(0, len(inputs), count):
            latents = encode(torch.from_numpy(inputs[start : start + count]).to(self.nets.device))
            steps = self.config.preprocessing.max_points
            sketches += self.nets.draw(latents, seeds[start : start + count], steps, style)
        return sketches


def write_tensors(url: str, tensors: dict[str, Tensor]) -> None:
    # Copies, as cuDNN keeps an LSTM's weights in one buffer and safetensors refuses shared memory.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    storage.write(url, safetensors.torch.save(copies))


def read_tensors(url: str) -> dict[str, Tensor]:
    with storage.as_input_error(url, SafetensorError):
        return safetensors.torch.load(storage.read(url))
