"""Convolutional building blocks. Grids are (batch, channels, side, side), with channels last in memory."""

import torch.nn.functional as F
from torch import Tensor, nn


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
