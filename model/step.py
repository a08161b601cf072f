"""One update of the generators and the discriminators, in data parallel."""

from collections.abc import Callable, Mapping

import torch
import torch.distributed as dist
from torch import Tensor, nn

from photo2strokes.data_shards.stream import Share
from photo2strokes.model.accelerate import CapturedStep, static_shapes
from photo2strokes.model.networks import Networks
from photo2strokes.model.noise import Noise
from photo2strokes.model.objective import Latents, Objective

MAX_GRADIENT_NORM = 1.0
# The discriminators learn more slowly and with less momentum, which keeps the latent games from circling.
ADAM = {"generators": {"betas": (0.9, 0.999), "rate": 1.0}, "discriminators": {"betas": (0.5, 0.999), "rate": 0.25}}

Batch = Mapping[str, Tensor]


class Stepper:
    """Both sides' gradients come from one forward pass, and all workers' are summed in one all-reduce.

    `DistributedDataParallel` would need a forward pass for each side, and cannot be captured in parts.
    """

    def __init__(self, nets: Networks, objective: Objective, share: Share, seed: int, *, capture: bool) -> None:
        self.nets, self.objective, self.share, self.seed, self.capture = nets, objective, share, seed, capture
        self.noise = Noise(share.batch, share.rows, nets.device)
        self.sides = {
            "generators": list(nets.side(discriminators=False).values()),
            "discriminators": list(nets.side(discriminators=True).values()),
        }
        self.parameters = [parameter for side in self.sides.values() for parameter in side]
        self.optimizer = torch.optim.Adam([{"params": p, **ADAM[side]} for side, p in self.sides.items()], fused=True)
        self.names: list[str] = []
        """Of the values that `step` returns."""
        self.halted = torch.zeros((), device=nets.device)
        self.optimizer.found_inf = self.halted  # type: ignore[attr-defined]  # fused Adam skips while it is 1
        self._local_gradients: Callable[[Batch], Tensor] | None = None

    def step(self, batch: Batch, number: int, learning_rate: float) -> Tensor:
        """Returns the losses and gradient norms, without waiting for the device.

        From the first one that is not finite, no weight changes again.
        """
        losses = self.backward(batch, number)
        norms = [nn.utils.clip_grad_norm_(side, MAX_GRADIENT_NORM) for side in self.sides.values()]
        values = torch.cat([losses, torch.stack(norms)])
        self.halted.masked_fill_(~values.isfinite().all(), 1)
        for group in self.optimizer.param_groups:
            group["lr"] = group["rate"] * learning_rate
        self.optimizer.step()
        return values

    def backward(self, batch: Batch, number: int) -> Tensor:
        """Sets every `.grad` to that of the global batch, and returns that batch's losses."""
        if self._local_gradients is None:
            self._local_gradients = (
                CapturedStep(self._gradients, batch, self.noise.generator) if self.capture else self._gradients
            )
        self.noise.seed(self.seed, number)
        flat = self._local_gradients(batch)
        if dist.is_initialized():
            dist.all_reduce(flat)
        sizes = [parameter.numel() for parameter in self.parameters]
        gradients, losses = flat[: sum(sizes)], flat[sum(sizes) :]
        for parameter, gradient in zip(self.parameters, gradients.split(sizes), strict=True):
            parameter.grad = gradient.view_as(parameter)
        return losses

    def _gradients(self, batch: Batch) -> Tensor:
        """This worker's gradients and then its losses in one vector, weighted by its share of the batch."""
        batch = {name: tensor.to(self.nets.device, non_blocking=True) for name, tensor in batch.items()}
        latents = Latents(self.nets, batch, self.noise)
        losses = self.objective.losses(latents)
        self.names = [f"loss/{name}" for name in losses] + [f"gradient_norm/{side}" for side in self.sides]
        gradients = {side: [torch.zeros_like(p) for p in self.sides[side]] for side in self.sides.keys() - losses}
        for side in ("discriminators", "generators"):
            if side in losses:
                # Under capture nothing may be freed early: another stream could still be reading it.
                keep = side == "discriminators" or static_shapes()
                found = torch.autograd.grad(losses[side], self.sides[side], retain_graph=keep, materialize_grads=True)
                gradients[side] = list(found)
        parts = [*(gradient for side in self.sides for gradient in gradients[side]), *losses.values()]
        return torch.cat([part.detach().flatten() for part in parts]).mul_(self.share.size / self.share.batch)
