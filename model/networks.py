"""The ten networks, under the paper's names, and the two ways through them. Each recipe builds its own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from photo2strokes.data_shards.raster import Pixels
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.model.noise import Noise
from photo2strokes.model.style import Style


class Networks(nn.Module, ABC):
    """Photos are (batch, channels, side, side) in [-1, 1], and sketches stroke-5.

    An encoder returns its latent's mean and log variance, side by side along the channels.
    """

    E_I: nn.Module
    G_I: nn.Module
    E_S: nn.Module
    G_S: nn.Module
    T_IS: nn.Module
    T_SI: nn.Module

    DEFAULT_STYLE: ClassVar[Style]
    CAPTURED_BY_DEFAULT: ClassVar[bool]
    """Whether a step on a GPU is a CUDA graph by default. That is so only where it has been seen to work."""
    USES_MUON: ClassVar[bool]
    """Whether the generators' matrices learn by Muon rather than Adam."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def translate(self, photos: Tensor) -> Tensor:
        """T_I→S(E_I(photo)), from the encoder's mean."""
        latents: Tensor = self.T_IS(mean_of(self.E_I(photos)))
        return latents

    def imagine(self, sketches: Tensor) -> Tensor:
        """G_I(T_S→I(E_S(sketch)))."""
        photos: Tensor = self.G_I(self.T_SI(mean_of(self.E_S(sketches))))
        return photos

    def seeded_noise(self, seeds: Sequence[int], steps: int, tries: int = 1) -> Tensor:
        """Made on the CPU, so that a seed means the same on every device."""
        source = Noise(1, slice(1), torch.device("cpu"))
        return torch.cat([self.drawing_noise(source.seed(seed), steps, tries) for seed in seeds]).to(self.device)

    @abstractmethod
    def shown(self, photo: Pixels, style: Style) -> Pixels:
        """What E_I gets of a photo that is to be drawn."""

    @abstractmethod
    def drawing_noise(self, noise: Noise, steps: int, tries: int = 1) -> Tensor: ...

    @abstractmethod
    def draw(self, latents: Tensor, seeds: Sequence[int], steps: int, style: Style) -> list[Sketch]:
        """G_S(Z_S) as users get it."""

    @abstractmethod
    def fakes(self, latents: Tensor, noise: Tensor) -> Tensor:
        """G_S(Z_S) for Eq. 3: fed its own points, and with a gradient."""

    @abstractmethod
    def sketch_loss(self, latents: Tensor, sketches: Tensor, noise: Noise) -> Tensor:
        """Eq. 2 without its KL. A row of `sketches` may hold several, each with a row of `latents`."""


def from_pixels(pixels: Tensor) -> Tensor:
    """From (batch, side, side, 3) uint8. Channels stay last in memory, where convolutions are fastest."""
    return pixels.float().div_(127.5).sub_(1).permute(0, 3, 1, 2)


def to_pixels(photos: Tensor) -> Tensor:
    return ((photos.clamp(-1, 1) + 1) * 127.5).round().to(torch.uint8).permute(0, 2, 3, 1)


def mean_of(moments: Tensor) -> Tensor:
    return moments.chunk(2, 1)[0]
