"""All the randomness of a forward pass, drawn from a seed."""

import numpy as np
import torch
from torch import Tensor


class Noise:
    """Samples noise for a global batch of `total` and keeps `rows` of it.

    So a sample's noise depends on its place in the global batch, and not on the number of workers.
    """

    def __init__(self, total: int, rows: slice, device: torch.device) -> None:
        self.total, self.rows, self.device = total, rows, device
        self.generator = torch.Generator(device)

    def seed(self, *numbers: int) -> "Noise":
        self.generator.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0]))
        return self

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self.total, *shape, generator=self.generator, device=self.device)[self.rows]

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(self.total, *shape, generator=self.generator, device=self.device)[self.rows]

    def gumbel(self, *shape: int) -> Tensor:
        return -(-self.uniform(*shape).clamp(min=1e-20).log()).log()
