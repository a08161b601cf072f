"""Convolutional building blocks. Grids are (batch, channels, side, side), with channels last in memory."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from photo2strokes.model.accelerate import reduced_precision

INITIAL_LOG_VARIANCE = -5.0


class Convolutions(nn.Sequential):
    """Layers that run channels-last, and in bfloat16 where that is on."""

    def forward(self, grid: Tensor) -> Tensor:
        grid = grid.contiguous(memory_format=torch.channels_last)
        with reduced_precision():
            for layer in self:
                grid = layer(grid)
        return grid.float()


class Residual(nn.Module):
    """A 3 × 3 convolution that is added to its input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, grid: Tensor) -> Tensor:
        change: Tensor = self.convolution(F.silu(grid))
        return grid + change


class Hourglass(nn.Module):
    """A small U-Net with two lower scales and additive skips, which lets every cell see the whole page."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.enter = nn.Conv2d(inputs, width, 3, padding=1)
        self.to_middle = nn.Sequential(nn.SiLU(), nn.Conv2d(width, 2 * width, 2, 2), Residual(2 * width))
        self.to_coarse = nn.Sequential(
            nn.Conv2d(2 * width, 3 * width, 2, 2), Residual(3 * width), Residual(3 * width), nn.SiLU()
        )
        self.from_coarse = nn.ConvTranspose2d(3 * width, 2 * width, 2, 2)
        self.from_middle = nn.Sequential(nn.SiLU(), nn.ConvTranspose2d(2 * width, width, 2, 2))
        self.leave = nn.Sequential(nn.SiLU(), nn.Conv2d(width, outputs, 1))

    def forward(self, grid: Tensor) -> Tensor:
        fine = self.enter(grid)
        middle = self.to_middle(fine)
        middle = middle + self.from_coarse(self.to_coarse(middle))
        outputs: Tensor = self.leave(fine + self.from_middle(middle))
        return outputs


def moments_layer(width: int, latent: int) -> nn.Module:
    """Builds an encoder's last layer, which gives a latent's mean and log variance."""
    layer = nn.Conv2d(width, 2 * latent, 1)
    assert layer.bias is not None
    nn.init.constant_(layer.bias[latent:], INITIAL_LOG_VARIANCE)  # or noise drowns the early signal
    return layer


def photo_decoder(latent: int, width: int) -> nn.Module:
    """Builds G_I, whose photos have four times the grid's side.

    Transposed convolutions would leave checkerboard artefacts, and a final tanh can saturate on white backgrounds.
    """
    narrow = max(8, width // 3)
    return Convolutions(
        nn.Conv2d(latent, width, 3, padding=1),
        Residual(width),
        nn.SiLU(),
        nn.Conv2d(width, narrow, 3, padding=1),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        Residual(narrow),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.SiLU(),
        nn.Conv2d(narrow, 3, 1),
    )


def patch_gan(channels: int, cell: int, width: int) -> nn.Module:
    """Builds a discriminator with one logit per patch of 18 cells, each `cell` pixels wide."""
    return Convolutions(
        nn.Conv2d(channels, width, cell, cell),
        nn.LeakyReLU(0.2),
        nn.Conv2d(width, 2 * width, 4, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(2 * width, 2 * width, 4, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(2 * width, 1, 3),
    )
