"""E_I, G_I and D_I. Photos are (batch, 3, side, side) in [-1, 1]."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from photo2strokes.model.accelerate import fused, reduced_precision
from photo2strokes.model.paper.family import VectorSize
from photo2strokes.model.paper.winograd import Downsampling, Upsampling

EPSILON = 1e-5


def dense(*widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.LeakyReLU(0.2))]
    return nn.Sequential(*layers[:-1])


def _blocks(kind: type[Downsampling | Upsampling], channels: tuple[int, ...]) -> list[nn.Module]:
    """Returns convolution, instance norm and ReLU layers. The norm mixes no samples, so workers' gradients add up."""
    return [
        layer
        for before, after in pairwise(channels)
        for layer in (kind(before, after, 4, 2, 1, bias=False), _InstanceNormRelu(after))  # the norm cancels a bias
    ]


class _InstanceNormRelu(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor) -> Tensor:
        normed: Tensor = (_CpuInstanceNorm.apply if features.is_cpu else _instance_norm_relu)(
            features, self.weight, self.bias
        )
        return normed


class _CpuInstanceNorm(torch.autograd.Function):
    """Computes `_instance_norm_relu` sample by sample on a CPU, where only batch norm is fast with channels last.

    The batch norm of one sample is its instance norm, and one sample stays in the cache from pass to pass.
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        outputs, ctx.moments = torch.empty_like(features), []
        for sample, output in zip(features.split(1), outputs.split(1), strict=True):
            normed, *moments = torch.native_batch_norm(sample, weight, bias, None, None, True, 0, EPSILON)
            torch.clamp(normed, min=0, out=output)
            ctx.moments.append(moments)
        ctx.save_for_backward(features, weight, outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, weight, outputs = ctx.saved_tensors
        totals = torch.empty_like(features), torch.zeros_like(weight), torch.zeros_like(weight)
        rows = (tensor.split(1) for tensor in (features, outputs, gradients, totals[0]))
        for sample, output, gradient, for_sample, moments in zip(*rows, ctx.moments, strict=True):
            passed = torch.ops.aten.threshold_backward.grad_input(gradient, output, 0, grad_input=for_sample)
            own = torch.ops.aten.native_batch_norm_backward(
                passed, sample, weight, None, None, *moments, True, EPSILON, [True] * 3
            )
            for_sample.copy_(own[0])
            totals[1].add_(own[1])
            totals[2].add_(own[2])
        return totals


@fused
def _instance_norm_relu(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    # A group for each channel: unlike `F.instance_norm`, this leaves the channels last.
    normed = F.group_norm(features, len(weight), weight, bias, EPSILON).relu()
    return normed.to(features.dtype, memory_format=torch.channels_last)


def _grid_side(size: VectorSize) -> int:
    return size.image >> len(size.channels)


class PhotoEncoder(nn.Module):
    """Returns the mean and the log variance of Z_I, concatenated."""

    def __init__(self, size: VectorSize) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(*_blocks(Downsampling, (3, *size.channels)))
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
        self.convolutions = nn.Sequential(*_blocks(Upsampling, size.channels[::-1]), last)

    def forward(self, latents: Tensor) -> Tensor:
        grid = self.spread(latents).unflatten(1, self.grid).contiguous(memory_format=torch.channels_last)
        with reduced_precision():
            photos: Tensor = self.convolutions(grid)
        return photos.float().tanh()


class PhotoDiscriminator(nn.Module):
    """Returns one logit per patch."""

    def __init__(self, size: VectorSize) -> None:
        super().__init__()
        channels = (3, *size.channels[:-1])
        self.convolutions = nn.Sequential(*_blocks(Downsampling, channels), nn.Conv2d(channels[-1], 1, 4))

    def forward(self, photos: Tensor) -> Tensor:
        with reduced_precision():
            logits: Tensor = self.convolutions(photos)
        return logits.float()
