"""How gradients become updates: Adam, and for some recipes Muon on the generators' matrices."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn

from photo2strokes.model.networks import Networks

# The discriminators learn more slowly and with less momentum, which keeps the latent GANs from oscillating.
GENERATOR_ADAM, DISCRIMINATOR_ADAM = {"betas": (0.9, 0.999), "rate": 1.0}, {"betas": (0.5, 0.999), "rate": 0.25}
MUON_MOMENTUM, MUON_DECAY = 0.95, 0.05
MUON_MIN_WIDTH = 16


class Optimizer:
    def __init__(self, nets: Networks, trained: Collection[str], muon_precision: torch.dtype) -> None:
        self.muon_precision = muon_precision
        self.parameters = {name: p for name, p in nets.named_parameters() if network_of(name) in trained}
        self.momenta = {n: torch.zeros_like(p) for n, p in _muon_matrices(nets).items() if n in self.parameters}
        self.own_rates = nets.OWN_RATES
        self.parts = {n: next(filter(n.startswith, self.own_rates), network_of(n)) for n in self.parameters}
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
        for name, momentum in self.momenta.items():
            weight, rate = self.parameters[name].detach(), learning_rate * factors.get(self.parts[name], 1)
            direction = _muon_direction(self.parameters[name], momentum, self.muon_precision)
            weight.sub_(direction.masked_fill_(self.halted.bool(), 0), alpha=rate)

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


def _muon_matrices(nets: Networks) -> dict[str, Tensor]:
    return {
        f"{name}.weight": layer.weight
        for name, layer in nets.named_modules()
        if nets.USES_MUON
        and not is_discriminator(name)
        and isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d)
        and min(layer.weight.flatten(1).shape) >= MUON_MIN_WIDTH
    }


@torch.no_grad()
def _muon_direction(weight: Tensor, momentum: Tensor, precision: torch.dtype) -> Tensor:
    """Returns Muon's update (Jordan et al., 2024), scaled to the size of Adam's as in Liu et al., 2025.

    `torch.optim.Muon` takes no convolutions, and works in bfloat16 even on processors that lack it.
    """
    assert weight.grad is not None
    momentum.lerp_(weight.grad, 1 - MUON_MOMENTUM)
    update = _orthogonalised(weight.grad.lerp(momentum, MUON_MOMENTUM).flatten(1).to(precision))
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
