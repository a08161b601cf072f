"""The interface of the ten networks, under the paper's names. Each family implements it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches import stroke5
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.noise import Noise
from photo2strokes.model.style import Style


class Networks(nn.Module, ABC):
    """Holds the networks. Photos are (batch, channels, side, side) in [-1, 1].

    An encoder returns its latent's mean and log variance, concatenated along the channels.
    """

    E_I: nn.Module
    G_I: nn.Module
    E_S: nn.Module
    G_S: nn.Module
    T_IS: nn.Module
    T_SI: nn.Module

    DEFAULT_STYLE: ClassVar[Style]
    VALIDATION_PHOTOS: ClassVar[int] = 64
    VALIDATION_TRIES: ClassVar[int] = 4
    """How many drawings of each photo a validation scores. Fewer will do if they differ little by seed."""
    CAPTURED_BY_DEFAULT: ClassVar[bool]
    """Whether a step on a GPU is a CUDA graph by default. True only where that has been seen to work."""
    USES_MUON: ClassVar[bool]
    """Whether the generators' weight matrices are optimised by Muon rather than Adam."""
    PRETRAINED_RATE: ClassVar[float] = 1 / 3
    """The learning rate of networks that a run starts with, as a fraction of new ones'."""
    OWN_RATES: ClassVar[Mapping[str, float]] = {}
    """Parts of networks whose learning rate is this multiple of the run's, unless their network is frozen."""
    FINDS_EDGES: ClassVar[bool] = False
    """Whether it implements `edges`. Those of a run's starting model then stand for the photos' edges in Eq. 5."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def translate(self, photos: Tensor) -> Tensor:
        """Returns the photos' sketch latents, T_I→S(E_I(photo)), from the encoder's mean."""
        latents: Tensor = self.T_IS(mean_of(self.E_I(photos)))
        return latents

    def imagine(self, sketches: Tensor) -> Tensor:
        """Returns a photo for each sketch, G_I(T_S→I(E_S(sketch)))."""
        photos: Tensor = self.G_I(self.T_SI(mean_of(self.E_S(sketches))))
        return photos

    @abstractmethod
    def shown(self, photo: Pixels, style: Style) -> Pixels:
        """Returns E_I's input for a photo that is to be drawn."""

    @abstractmethod
    def sketch_inputs(self, sketches: Sequence[Sketch], preprocessing: Preprocessing) -> np.ndarray:
        """Returns E_S's input for sketches that have been prepared."""

    @abstractmethod
    def draw(self, latents: Tensor, seeds: Sequence[int], steps: int, style: Style) -> list[Sketch]:
        """Returns the finished sketches G_S(Z_S), as users get them. `steps` is N_max."""

    @abstractmethod
    def generated(self, latents: Tensor, noise: Noise, steps: int) -> Tensor:
        """Returns G_S(Z_S) for Eq. 3, as D_S reads it and with a gradient."""

    @abstractmethod
    def sketch_loss(self, latents: Tensor, sketches: Tensor, noise: Noise) -> Tensor:
        """Returns Eq. 2 without its KL. A row of `sketches` may hold several, each with a row of `latents`."""

    def edges(self, photo: Pixels) -> Pixels:
        """Returns the edges that it finds in a photo, as its batch maker takes them."""
        raise NotImplementedError

    def without_gradient(self, batch: Mapping[str, Tensor], noise: Noise) -> SimpleNamespace:
        """Returns whatever the family's own terms share that has no gradient."""
        return SimpleNamespace()


class Stroke5Networks(Networks):
    """Networks whose sketches are stroke-5 sequences, which G_S samples point by point."""

    def sketch_inputs(self, sketches: Sequence[Sketch], preprocessing: Preprocessing) -> np.ndarray:
        return stroke5.from_sketches(sketches, preprocessing.max_points)

    def generated(self, latents: Tensor, noise: Noise, steps: int) -> Tensor:
        return self.fakes(latents, self.drawing_noise(noise, steps))

    def seeded_noise(self, seeds: Sequence[int], steps: int, tries: int = 1) -> Tensor:
        """Returns the drawing noise for each seed. It is sampled on the CPU, so it is the same on every device."""
        source = Noise(1, slice(1), torch.device("cpu"))
        return torch.cat([self.drawing_noise(source.seed(seed), steps, tries) for seed in seeds]).to(self.device)

    @abstractmethod
    def drawing_noise(self, noise: Noise, steps: int, tries: int = 1) -> Tensor: ...

    @abstractmethod
    def fakes(self, latents: Tensor, noise: Tensor) -> Tensor:
        """Returns G_S(Z_S), sampled autoregressively and with a gradient."""


def from_pixels(pixels: Tensor) -> Tensor:
    """Converts (batch, side, side, 3) uint8 to [-1, 1]. Memory stays channels-last, where convolutions are fastest."""
    return pixels.float().div_(127.5).sub_(1).permute(0, 3, 1, 2)


def to_pixels(photos: Tensor) -> Tensor:
    return ((photos.clamp(-1, 1) + 1) * 127.5).round().to(torch.uint8).permute(0, 2, 3, 1)


def mean_of(moments: Tensor) -> Tensor:
    return moments.chunk(2, 1)[0]
