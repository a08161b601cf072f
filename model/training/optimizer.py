"""How gradients become updates: Adam, and for some recipes Muon on the generators' matrices."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from photo2strokes.model.accelerate import CapturedStep, on_parallel_streams
from photo2strokes.model.networks import Networks

# The discriminators learn more slowly and with less momentum, which keeps the latent GANs from oscillating.
GENERATOR_ADAM, DISCRIMINATOR_ADAM = {"betas": (0.9, 0.999), "rate": 1.0}, {"betas": (0.5, 0.999), "rate": 0.25}
MUON_MOMENTUM, MUON_DECAY = 0.95, 0.05
MUON_MIN_WIDTH = 16


class Optimizer:
    def __init__(
        self, nets: Networks, trained: Collection[str], muon_precision: torch.dtype, *, capture: bool = False
    ) -> None:
        """With `capture`, Muon's thousand small kernels are replayed as one CUDA graph."""
        self.muon_precision, self.capture = muon_precision, capture
        self._directions: Callable[[Mapping[str, Tensor]], list[Tensor]] | None = None
        self.parameters = {name: p for name, p in nets.named_parameters() if part_of(name, trained)}
        self.momenta = {n: torch.zeros_like(p) for n, p in _muon_matrices(nets).items() if n in self.parameters}
        self.own_rates = nets.OWN_RATES
        self.parts = {n: part_of(n, self.own_rates) or network_of(n) for n in self.parameters}
        """Each parameter's network, or the part of it that has its own learning rate."""
        groups = [
            {
                "part": part,
                "params": [p for n, p in self.parameters.items() if self.parts[n] == part and n not in self.momenta],
                **(DISCRIMINATOR_ADAM if is_discriminator(part) else GENERATOR_ADAM),
            }
            for part in sorted(set(self.parts.values()))
        ]
        self.adam = torch.optim.Adam(groups, fused=True)
        self.halted = torch.zeros((), device=nets.device)
        """While it is 1, no weight changes."""
        self.adam.found_inf = self.halted  # type: ignore[attr-defined]  # fused Adam then skips, on the device

    def step(self, learning_rate: float, slowed: Mapping[str, float]) -> None:
        """Updates the weights. `slowed` maps a network's name to a factor on its learning rate; 0 freezes it."""
        own = {part: 0 if slowed.get(network_of(part)) == 0 else rate for part, rate in self.own_rates.items()}
        factors = {**slowed, **own}
        for group in self.adam.param_groups:
            group["lr"] = group["rate"] * learning_rate * factors.get(group["part"], 1)
        self.adam.step()
        if self.momenta:
            rates = [learning_rate * factors.get(self.parts[name], 1) for name in self.momenta]
            self._step_muon(rates)

    @torch.no_grad()
    def _step_muon(self, rates: Sequence[float]) -> None:
        weights: list[Tensor] = [self.parameters[name] for name in self.momenta]
        gradients = {name: cast(Tensor, self.parameters[name].grad) for name in self.momenta}
        torch._foreach_lerp_(list(self.momenta.values()), list(gradients.values()), 1 - MUON_MOMENTUM)
        if self._directions is None:
            self._directions = CapturedStep(self._muon, gradients) if self.capture else self._muon
        torch._foreach_sub_(weights, torch._foreach_mul(self._directions(gradients), rates))

    def _muon(self, gradients: Mapping[str, Tensor]) -> list[Tensor]:
        def direction(name: str) -> Tensor:
            nesterov = gradients[name].lerp(self.momenta[name], MUON_MOMENTUM).to(self.muon_precision)
            return _muon_direction(self.parameters[name], nesterov).masked_fill_(self.halted.bool(), 0)

        return on_parallel_streams(*(partial(direction, name) for name in gradients))

    def state(self) -> dict[str, Tensor]:
        adam = {f"{n}/{key}": t for n, p in self.parameters.items() for key, t in self.adam.state.get(p, {}).items()}
        return adam | {f"{name}/momentum": momentum for name, momentum in self.momenta.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for label, tensor in state.items():
            name, key = label.split("/")
            if name in self.momenta:
                self.momenta[name].copy_(tensor)
            else:
                self.adam.state[self.parameters[name]][key] = tensor.to(self.halted.device)


def is_discriminator(name: str) -> bool:
    """Returns whether the name is that of a discriminator, or of a part of one."""
    return name.startswith("D_")


def network_of(parameter_name: str) -> str:
    return parameter_name.partition(".")[0]


def part_of(parameter_name: str, parts: Iterable[str]) -> str | None:
    """Returns the first of these networks, or parts of networks, that holds the parameter."""
    return next((part for part in parts if parameter_name.startswith(f"{part}.")), None)


def _muon_matrices(nets: Networks) -> dict[str, Tensor]:
    return {
        f"{name}.weight": layer.weight
        for name, layer in nets.named_modules()
        if nets.USES_MUON
        and not is_discriminator(name)
        and isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d)
        and min(layer.weight.flatten(1).shape) >= MUON_MIN_WIDTH
    }


def _muon_direction(weight: Tensor, momentum: Tensor) -> Tensor:
    """Returns Muon's update (Jordan et al., 2024), scaled to the size of Adam's as in Liu et al., 2025.

    `torch.optim.Muon` takes no convolutions, and works in bfloat16 even on processors that lack it.
    """
    update = _orthogonalised(momentum.flatten(1))
    return (MUON_DECAY * weight).add_(update.reshape(weight.shape), alpha=0.2 * max(update.shape) ** 0.5)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Returns the matrix with every singular value brought near 1, by five Newton–Schulz iterations."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
