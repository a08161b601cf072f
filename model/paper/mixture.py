"""G_S's output at each step: a mixture of bivariate Gaussians for the offset, and logits for the pen.

Shapes: B sketches, T steps, M mixture components. Noise has M + 3 Gumbel values, then 2 normal ones.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from photo2strokes.data_shards.sketches.stroke5 import FINISHED
from photo2strokes.model.accelerate import fused
from photo2strokes.model.noise import Noise

PEN_STATES = 3


def output_width(components: int) -> int:
    return PEN_STATES + 6 * components


def drawing_noise(noise: Noise, steps: int, components: int) -> Tensor:
    return torch.cat([noise.gumbel(steps, components + PEN_STATES), noise.normal(steps, 2)], -1)


class Mixture(NamedTuple):
    pen_logits: Tensor
    weight_logits: Tensor
    mean_x: Tensor
    mean_y: Tensor
    log_sigma_x: Tensor
    log_sigma_y: Tensor
    correlation: Tensor

    @classmethod
    def from_output(cls, output: Tensor) -> "Mixture":
        weights, mean_x, mean_y, log_sigma_x, log_sigma_y, raw = output[..., PEN_STATES:].chunk(6, -1)
        correlation = 0.999 * raw.tanh()  # at ±1 the density has no bound
        return cls(output[..., :PEN_STATES], weights, mean_x, mean_y, log_sigma_x, log_sigma_y, correlation)

    def log_density(self, offsets: Tensor) -> Tensor:
        x = (offsets[..., :1] - self.mean_x) * (-self.log_sigma_x).exp()
        y = (offsets[..., 1:] - self.mean_y) * (-self.log_sigma_y).exp()
        unexplained = 1 - self.correlation.square()
        exponent = -0.5 * (x.square() + (y - self.correlation * x).square() / unexplained)
        log_norm = math.log(2 * math.pi) + self.log_sigma_x + self.log_sigma_y + 0.5 * unexplained.log()
        return (self.weight_logits.log_softmax(-1) + exponent - log_norm).logsumexp(-1)

    def sample(self, noise: Tensor, temperature: float) -> Tensor:
        """Samples a stroke-5 point, differentiably. `temperature` scales logits and variances."""
        for_component, for_pen, u, v = noise.split([self.mean_x.shape[-1], PEN_STATES, 1, 1], -1)
        component = _choose(self.weight_logits / temperature + for_component)
        mean_x, mean_y, sigma_x, sigma_y, rho = (
            (component * values).sum(-1, keepdim=True)
            for values in (self.mean_x, self.mean_y, self.log_sigma_x.exp(), self.log_sigma_y.exp(), self.correlation)
        )
        x = mean_x + temperature**0.5 * sigma_x * u
        y = mean_y + temperature**0.5 * sigma_y * (rho * u + (1 - rho.square()).sqrt() * v)
        return torch.cat([x, y, _choose(self.pen_logits / temperature + for_pen)], -1)


@fused
def sketch_likelihood_loss(outputs: Tensor, points: Tensor) -> Tensor:
    """Returns Eq. 2: the offsets' NLL over the sketch's points plus the pen's over all steps, divided by N_max."""
    mixture = Mixture.from_output(outputs)
    offsets = -mixture.log_density(points[..., :2]) * (1 - points[..., 2 + FINISHED])
    pen = -(points[..., 2:] * mixture.pen_logits.log_softmax(-1)).sum(-1)
    return (offsets + pen).mean()


def _choose(noisy_logits: Tensor) -> Tensor:
    """Returns a straight-through Gumbel-softmax sample: one-hot forward, the softmax's gradient backward."""
    soft = noisy_logits.softmax(-1)
    choices = torch.arange(soft.shape[-1], device=soft.device)
    return (choices == noisy_logits.argmax(-1, keepdim=True)) + (soft - soft.detach())
