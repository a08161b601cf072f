"""E_S, D_S and G_S.

Shapes: B sketches, T steps, H hidden units. Points are stroke-5: (B, T, 5).
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from photo2strokes.data_shards.sketches.stroke5 import DOWN, FINISHED
from photo2strokes.model.accelerate import fused, on_parallel_streams, recurrent, static_shapes
from photo2strokes.model.paper.family import VectorSize
from photo2strokes.model.paper.mixture import Mixture, output_width

MAX_FEEDBACK_GRADIENT = 3.0
READ_TOGETHER = 17  # sketches, on a CPU; fewer would leave its matrix products idle

_Inputs = list[tuple[Tensor | None, list[Tensor]]]
"""For each step, its rows and what it multiplied."""


def lengths_of(points: Tensor) -> Tensor:
    """How many points come before the first finished one."""
    return (points[..., 2 + FINISHED].detach().cumsum(1) < 0.5).sum(1)


class SketchReader(nn.Module):
    """A bidirectional LSTM over a sketch's own points: E_S, and D_S.

    The directions are two LSTMs over padded batches, as a packed sequence needs its lengths on the host.
    """

    def __init__(self, size: VectorSize, outputs: int) -> None:
        super().__init__()
        self.onward, self.backward = nn.LSTM(5, size.reader), nn.LSTM(5, size.reader)
        self.head = nn.Linear(2 * size.reader, outputs)

    def forward(self, points: Tensor) -> Tensor:
        if static_shapes() or not points.is_cpu:
            return self._read(points)
        # Sketches of like length are read together, as over half of a whole batch is padding.
        shortest_first = lengths_of(points).argsort(stable=True)
        groups = points[shortest_first].tensor_split(math.ceil(len(points) / READ_TOGETHER))
        return torch.cat([self._read(group) for group in groups])[shortest_first.argsort()]

    def _read(self, points: Tensor) -> Tensor:
        last_B = (lengths_of(points) - 1).clamp(min=0)
        steps = points.shape[1] if static_shapes() else int(last_B.max()) + 1
        onward_TB5 = points[:, :steps].transpose(0, 1)
        from_end_TB = (last_B - torch.arange(steps, device=points.device)[:, None]) % steps
        backward_TB5 = onward_TB5.gather(0, from_end_TB[..., None].expand_as(onward_TB5))

        def final_state(lstm: nn.LSTM, sequence_TB5: Tensor) -> Tensor:
            return recurrent(lstm, sequence_TB5).gather(0, last_B[None, :, None].expand(1, -1, lstm.hidden_size))[0]

        states = on_parallel_streams(
            lambda: final_state(self.onward, onward_TB5), lambda: final_state(self.backward, backward_TB5)
        )
        outputs: Tensor = self.head(torch.cat(states, -1))
        return outputs


class SketchDecoder(nn.Module):
    """G_S: an LSTM that reads Z_S and the last point, and gives a mixture for the next."""

    def __init__(self, size: VectorSize) -> None:
        super().__init__()
        self.initial = nn.Linear(size.latent, 2 * size.decoder)
        self.lstm = nn.LSTM(5 + size.latent, size.decoder)
        self.head = nn.Linear(size.decoder, output_width(size.mixtures))

    def forward(self, latents: Tensor, points: Tensor) -> Tensor:
        """Teacher-forced: the mixture's output for each of `points`, given the true ones before it."""
        start, hidden, cell = self._begin(latents)
        previous_TB5 = torch.cat([start[None], points[:, :-1].transpose(0, 1)])
        inputs = torch.cat([previous_TB5, latents.expand(len(previous_TB5), -1, -1)], -1)
        outputs: Tensor = self.head(recurrent(self.lstm, inputs, (hidden[None], cell[None]))).transpose(0, 1)
        return outputs

    def draw(self, latents: Tensor, noise: Tensor, temperature: float = 1.0) -> Tensor:
        """Feeds each point back as the next input, for as many steps as `noise` has. Gradients pass.

        Unless shapes must be static, a finished sketch drops out. `going` then has the rows of the others.
        """
        point, hidden, cell = self._begin(latents)
        input_weight, hidden_weight, input_bias, hidden_bias = self.lstm.parameters()
        point_weight, latent_weight = input_weight.split([5, latents.shape[1]], 1)
        steps = noise.shape[1]
        from_latents = F.linear(latents, latent_weight, input_bias + hidden_bias)  # the same at every step
        gates = _EveryStep([point_weight, hidden_weight], from_latents, steps)
        head = _EveryStep([self.head.weight], self.head.bias.expand(len(latents), -1), steps)
        drawn, going = [], None
        padding = point.roll(FINISHED - DOWN, 1)
        for step, noise_now in enumerate(noise.transpose(0, 1).contiguous()):
            point = _fed_back(point, len(latents))
            gates.record(going, point, hidden)
            terms = gates.terms(step, going), head.terms(step, going)
            point, hidden, cell = _advance(point, hidden, cell, *terms, _only(going, noise_now), temperature)
            head.record(going, hidden)
            drawn.append(point if going is None else padding.index_copy(0, going, point))
            if not static_shapes() and not (goes_on := point[:, 2 + FINISHED] < 0.5).all():
                if not len(kept := goes_on.nonzero().flatten()):
                    break
                going = kept if going is None else going[kept]
                point, hidden, cell = (_only(kept, state) for state in (point, hidden, cell))
        return torch.stack(drawn, 1)

    def _begin(self, latents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden, cell = self.initial(latents).tanh().chunk(2, -1)
        start = torch.eye(5, dtype=latents.dtype, device=latents.device)[2 + DOWN].repeat(len(latents), 1)
        return start, hidden.contiguous(), cell.contiguous()


def _only(rows: Tensor | None, values: Tensor) -> Tensor:
    return values if rows is None else values.index_select(0, rows)


def _fed_back(point: Tensor, sketches: int) -> Tensor:
    """The point, with a cap on the gradient that returns to it from later steps.

    A drawing is chaotic in its early points, so without one a single sketch in a batch can give a gradient
    thousands of times all other terms'. The cap is for each sketch, of a loss that is a mean over them.
    """
    if not point.requires_grad:
        return point
    fed, cap = point.view_as(point), MAX_FEEDBACK_GRADIENT / sketches
    fed.register_hook(lambda gradient: gradient.renorm(2, 0, cap))
    return fed


@fused
def _advance(
    point: Tensor,
    hidden: Tensor,
    cell: Tensor,
    gate_terms: tuple[Tensor, ...],
    head_terms: tuple[Tensor, ...],
    noise: Tensor,
    temperature: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """One step of the LSTM, and a point sampled from its output."""
    (point_weight, hidden_weight, gate_bias), (head_weight, head_bias) = gate_terms, head_terms
    gates = gate_bias + point @ point_weight.T + hidden @ hidden_weight.T
    write, keep, candidate, show = gates.chunk(4, -1)
    cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
    hidden = show.sigmoid() * cell.tanh()
    return Mixture.from_output(head_bias + hidden @ head_weight.T).sample(noise, temperature), hidden, cell


class _EveryStep:
    """A linear layer, `bias + Σ input @ weight.T`, that a loop applies at every step.

    Autograd would add up a weight gradient a step. Here the loop gets detached weights, and each step's
    own view of the bias collects that step's output gradient; one product then gives a weight's gradient.
    """

    def __init__(self, weights: list[Tensor], bias: Tensor, steps: int) -> None:
        self.inputs: _Inputs = []
        self.weights = [weight.detach().contiguous() for weight in weights]
        self.biases = _CollectGradients.apply(self.inputs, steps, bias.contiguous(), *weights)  # type: ignore[no-untyped-call]

    def terms(self, step: int, rows: Tensor | None) -> tuple[Tensor, ...]:
        return *self.weights, _only(rows, self.biases[step])

    def record(self, rows: Tensor | None, *inputs: Tensor) -> None:
        self.inputs.append((rows, [tensor.detach() for tensor in inputs]))


class _CollectGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: _Inputs, steps: int, bias: Tensor, *weights: Tensor) -> Any:
        ctx.inputs = inputs
        return tuple(bias.detach() for _ in range(steps))

    @staticmethod
    def backward(ctx: Any, *step_gradients: Tensor) -> Any:
        rows, inputs = zip(*ctx.inputs, strict=True)
        gradients_NO = torch.cat(list(map(_only, rows, step_gradients)))
        for_weights = ((torch.cat(each).T @ gradients_NO).T for each in zip(*inputs, strict=True))
        return None, None, torch.stack(step_gradients[: len(rows)]).sum(0), *for_weights
