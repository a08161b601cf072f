"""E_I, G_I and D_I. Photos are (batch, 3, side, side) in [-1, 1]."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from photo2strokes.model.accelerate import fused, reduced_precision
from photo2strokes.model.sizes import VectorSize


def from_pixels(pixels: Tensor) -> Tensor:
    """From (batch, side, side, 3) uint8. Channels stay last in memory, where convolutions are fastest."""
    return pixels.float().div_(127.5).sub_(1).permute(0, 3, 1, 2)


def to_pixels(photos: Tensor) -> Tensor:
    return ((photos.clamp(-1, 1) + 1) * 127.5).round().to(torch.uint8).permute(0, 2, 3, 1)


def dense(*widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.LeakyReLU(0.2))]
    return nn.Sequential(*layers[:-1])


def _blocks(kind: type[nn.Conv2d | nn.ConvTranspose2d], channels: tuple[int, ...]) -> list[nn.Module]:
    """Instance norm keeps samples apart, so that workers' gradients add up. It would cancel a bias."""
    return [
        layer
        for before, after in pairwise(channels)
        for layer in (kind(before, after, 4, 2, 1, bias=False), _InstanceNormRelu(after))
    ]


class _InstanceNormRelu(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor) -> Tensor:
        if not features.is_cpu:
            return _instance_norm_relu(features, self.weight, self.bias)
        # The batch norm of one sample is its instance norm, and the only CPU kernel that is fast with channels last.
        alone = (F.batch_norm(sample, None, None, self.weight, self.bias, True) for sample in features.split(1))
        return torch.cat([sample.relu_() for sample in alone])


@fused
def _instance_norm_relu(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    # A group for each channel: unlike `F.instance_norm`, this leaves the channels last.
    normed = F.group_norm(features, len(weight), weight, bias).relu()
    return normed.to(features.dtype, memory_format=torch.channels_last)


def _grid_side(size: VectorSize) -> int:
    return size.image >> len(size.channels)


class PhotoEncoder(nn.Module):
    """Returns the mean and the log variance of Z_I, side by side."""

    def __init__(self, size: VectorSize) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(*_blocks(nn.Conv2d, (3, *size.channels)))
        self.head = dense(size.channels[-1] * _grid_side(size) ** 2, size.hidden, 2 * size.latent)

    def forward(self, photos: Tensor) -> Tensor:
        with reduced_precision():
            features = self.convolutions(photos)
        moments: Tensor = self.head(features.flatten(1).float())
        return moments


class PhotoDecoder(nn.Module):
    def __init__(self, size: VectorSize) -> None:
        super().__init__()
        self.grid = (size.channels[-1], _grid_side(size), _grid_side(size))
        self.spread = nn.Linear(size.latent, size.channels[-1] * _grid_side(size) ** 2)
        last = nn.ConvTranspose2d(size.channels[0], 3, 4, 2, 1)
        self.convolutions = nn.Sequential(*_blocks(nn.ConvTranspose2d, size.channels[::-1]), last)

    def forward(self, latents: Tensor) -> Tensor:
        grid = self.spread(latents).unflatten(1, self.grid).contiguous(memory_format=torch.channels_last)
        with reduced_precision():
            photos: Tensor = self.convolutions(grid)
        return photos.float().tanh()


class PhotoDiscriminator(nn.Module):
    """One logit for each patch."""

    def __init__(self, size: VectorSize) -> None:
        super().__init__()
        channels = (3, *size.channels[:-1])
        self.convolutions = nn.Sequential(*_blocks(nn.Conv2d, channels), nn.Conv2d(channels[-1], 1, 4))

    def forward(self, photos: Tensor) -> Tensor:
        with reduced_precision():
            logits: Tensor = self.convolutions(photos)
        return logits.float()
