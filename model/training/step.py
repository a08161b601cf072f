"""One update of the generators and the discriminators, in data parallel."""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import reduce

import torch
import torch.distributed as dist
from torch import Tensor, nn

from photo2strokes.data_shards.loading.stream import WorkerBatch
from photo2strokes.model.accelerate import CapturedStep, has_bfloat16, mode, static_shapes
from photo2strokes.model.networks import Networks
from photo2strokes.model.noise import Noise
from photo2strokes.model.objective import Latents, Objective
from photo2strokes.model.training.optimizer import Optimizer, is_discriminator, part_of

MAX_GRADIENT_NORM = 1.0
CPU_MICRO_BATCH = 50  # samples; a larger one takes more memory and is no faster

Batch = Mapping[str, Tensor]


class Stepper:
    """Takes training steps, with one forward pass for generators and discriminators and one all-reduce.

    `DistributedDataParallel` would need a forward pass for each of the two sides, and cannot be captured in parts.
    """

    def __init__(
        self, nets: Networks, objective: Objective, worker_batch: WorkerBatch, seed: int, *, fast: str
    ) -> None:
        """`fast` is the setting of that name."""
        self.nets, self.objective, self.worker_batch, self.seed = nets, objective, worker_batch, seed
        on_cpu = nets.device.type == "cpu"
        self.capture = not on_cpu and (fast == "experimental" or (fast == "on" and nets.CAPTURED_BY_DEFAULT))
        self.bfloat16 = on_cpu and fast != "off" and has_bfloat16(nets.device)
        count = math.ceil(worker_batch.size / CPU_MICRO_BATCH) if on_cpu else 1
        self.parts = [WorkerBatch(worker_batch.size, index, count).rows for index in range(count)]
        """The micro-batches, as slices of this worker's batch. Their gradients are accumulated."""
        self.noise = Noise(worker_batch.global_size, worker_batch.rows, nets.device)
        precision = torch.bfloat16 if self.bfloat16 else torch.float32
        self.optimizer = Optimizer(nets, objective.parts, precision, capture=self.capture)
        self.sides: dict[str, list[nn.Parameter]] = {}
        for name, parameter in self.optimizer.parameters.items():
            self.sides.setdefault("discriminators" if is_discriminator(name) else "generators", []).append(parameter)
        self.parameters = [parameter for side in self.sides.values() for parameter in side]
        self.names: list[str] = []
        """The names of the values that `step` returns."""
        self._local_gradients: Callable[[Batch], Tensor] | None = None

    def step(
        self, batch: Batch, number: int, learning_rate: float, slowed: Mapping[str, float] | None = None
    ) -> Tensor:
        """Updates the weights, and returns the losses and gradient norms. A captured step does not wait for the GPU.

        From the first value that is not finite, no weight changes again.
        """
        losses = self.backward(batch, number)
        norms = [nn.utils.clip_grad_norm_(side, MAX_GRADIENT_NORM) for side in self.sides.values()]
        values = torch.cat([losses, torch.stack(norms)])
        self.optimizer.halted.masked_fill_(~values.isfinite().all(), 1)
        self.optimizer.step(learning_rate, slowed or {})
        return values

    def backward(self, batch: Batch, number: int) -> Tensor:
        """Sets every `.grad` to that of the global batch, and returns that batch's losses."""
        if self._local_gradients is None:
            self._local_gradients = (
                CapturedStep(self._gradients, batch, self.noise.generator) if self.capture else self._gradients
            )
        flat = reduce(Tensor.add_, (self._local_gradients(self._begin(part, batch, number)) for part in self.parts))
        if dist.is_initialized():
            dist.all_reduce(flat)
        sizes = [parameter.numel() for parameter in self.parameters]
        gradients, losses = flat[: sum(sizes)], flat[sum(sizes) :]
        for parameter, gradient in zip(self.parameters, gradients.split(sizes), strict=True):
            parameter.grad = gradient.view_as(parameter)
        return losses

    def gradient_shares(self, batch: Batch, number: int) -> dict[str, float]:
        """Returns, by `term/network`, the term's fraction of all terms' weighted gradient norms in that network."""
        losses, norms = self._losses(self._begin(self.parts[0], batch, number)), dict[str, dict[str, float]]()
        for term in self.objective.terms:
            networks = term.trains.split()
            reached = {name: p for name, p in self.optimizer.parameters.items() if part_of(name, networks)}
            weighted = self.objective.weights.of(term.role) * losses[term.name]
            gradients = torch.autograd.grad(weighted, list(reached.values()), retain_graph=True, materialize_grads=True)
            for network in networks:
                own = [gradient for name, gradient in zip(reached, gradients, strict=True) if part_of(name, [network])]
                norms.setdefault(network, {})[term.name] = float(nn.utils.get_total_norm(own))
        return {
            f"{term}/{network}": norm / (sum(by_term.values()) or 1)
            for network, by_term in norms.items()
            for term, norm in by_term.items()
        }

    def _begin(self, part: slice, batch: Batch, number: int) -> Batch:
        """Returns a micro-batch, and seeds its noise."""
        first = self.worker_batch.rows.start
        self.noise.seed(self.seed, number).rows = slice(first + part.start, first + part.stop)
        return {name: tensor[part] for name, tensor in batch.items()}

    def _losses(self, batch: Batch) -> dict[str, Tensor]:
        batch = {name: tensor.to(self.nets.device, non_blocking=True) for name, tensor in batch.items()}
        with mode(bfloat16_on="cpu") if self.bfloat16 else nullcontext():
            return self.objective.losses(Latents(self.nets, batch, self.noise))

    def _gradients(self, batch: Batch) -> Tensor:
        """Returns a micro-batch's gradients and losses as one vector, weighted by its fraction of the global batch."""
        losses, gradients = self._losses(batch), {}
        self.names = [f"loss/{name}" for name in losses] + [f"gradient_norm/{side}" for side in self.sides]
        for side in sorted(self.sides):  # the discriminators first
            # Under capture nothing may be freed early: another stream could still be reading it.
            keep = side == "discriminators" or static_shapes()
            gradients[side] = torch.autograd.grad(
                losses[side], self.sides[side], retain_graph=keep, materialize_grads=True
            )
        parts = [*(gradient for side in self.sides for gradient in gradients[side]), *losses.values()]
        return torch.cat([part.detach().flatten() for part in parts]).mul_(
            len(batch["sketches"]) / self.worker_batch.global_size
        )
