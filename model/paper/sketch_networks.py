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
READ_TOGETHER = 17  # sketches per LSTM call on a CPU; fewer make its matmuls inefficient

_Inputs = list[tuple[Tensor | None, list[Tensor]]]
"""For each step: the rows that were still drawing, and the layer's inputs."""


def lengths_of(points: Tensor) -> Tensor:
    """Returns each sketch's length: the number of points before the first finished one."""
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
        # Sketches of similar length are batched together, as over half of a whole batch is padding.
        shortest_first = lengths_of(points).argsort(stable=True)
        groups = points[shortest_first].tensor_split(math.ceil(len(points) / READ_TOGETHER))
        return torch.cat([self._read(group) for group in groups])[shortest_first.argsort()]

    def _read(self, points: Tensor) -> Tensor:
        last_B = (lengths_of(points) - 1).clamp(min=0)
        steps = points.shape[1] if static_shapes() else int(last_B.max()) + 1
        forward_TB5 = points[:, :steps].transpose(0, 1)
        from_end_TB = (last_B - torch.arange(steps, device=points.device)[:, None]) % steps
        backward_TB5 = forward_TB5.gather(0, from_end_TB[..., None].expand_as(forward_TB5))

        def final_state(lstm: nn.LSTM, sequence_TB5: Tensor) -> Tensor:
            return recurrent(lstm, sequence_TB5).gather(0, last_B[None, :, None].expand(1, -1, lstm.hidden_size))[0]

        states = on_parallel_streams(
            lambda: final_state(self.onward, forward_TB5), lambda: final_state(self.backward, backward_TB5)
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
        """Returns the mixture's parameters for each of `points`, given the true ones before it (teacher forcing)."""
        start, hidden, cell = self._begin(latents)
        previous_TB5 = torch.cat([start[None], points[:, :-1].transpose(0, 1)])
        inputs = torch.cat([previous_TB5, latents.expand(len(previous_TB5), -1, -1)], -1)
        outputs: Tensor = self.head(recurrent(self.lstm, inputs, (hidden[None], cell[None]))).transpose(0, 1)
        return outputs

    def draw(self, latents: Tensor, noise: Tensor, temperature: float = 1.0) -> Tensor:
        """Samples points autoregressively, for as many steps as `noise` has. The result is differentiable.

        Unless shapes must be static, a finished sketch drops out. `active` then has the rows of the others.
        """
        point, hidden, cell = self._begin(latents)
        input_weight, hidden_weight, input_bias, hidden_bias = self.lstm.parameters()
        point_weight, latent_weight = input_weight.split([5, latents.shape[1]], 1)
        steps = noise.shape[1]
        from_latents = F.linear(latents, latent_weight, input_bias + hidden_bias)  # the same at every step
        gates = _LoopLinear([point_weight, hidden_weight], from_latents, steps)
        head = _LoopLinear([self.head.weight], self.head.bias.expand(len(latents), -1), steps)
        drawn, active = [], None
        padding = point.roll(FINISHED - DOWN, 1)
        for step, noise_now in enumerate(noise.transpose(0, 1).contiguous()):
            point = _fed_back(point, len(latents))
            gates.record(active, point, hidden)
            terms = gates.terms(step, active), head.terms(step, active)
            point, hidden, cell = _advance(point, hidden, cell, *terms, _select(active, noise_now), temperature)
            head.record(active, hidden)
            drawn.append(point if active is None else padding.index_copy(0, active, point))
            if not static_shapes() and not (goes_on := point[:, 2 + FINISHED] < 0.5).all():
                if not len(kept := goes_on.nonzero().flatten()):
                    break
                active = kept if active is None else active[kept]
                point, hidden, cell = (_select(kept, state) for state in (point, hidden, cell))
        return torch.stack(drawn, 1)

    def _begin(self, latents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        hidden, cell = self.initial(latents).tanh().chunk(2, -1)
        start = torch.eye(5, dtype=latents.dtype, device=latents.device)[2 + DOWN].repeat(len(latents), 1)
        return start, hidden.contiguous(), cell.contiguous()


def _select(rows: Tensor | None, values: Tensor) -> Tensor:
    return values if rows is None else values.index_select(0, rows)


def _fed_back(point: Tensor, sketches: int) -> Tensor:
    """Returns the point, with the gradient that reaches it from later steps clipped.

    A drawing is chaotic in its early points, so without clipping a single sketch in a batch can give a gradient
    thousands of times all other terms'. The cap is per sketch, for a loss that is a mean over them.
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
    """Runs one step of the LSTM, and returns a point sampled from its output and the new state."""
    (point_weight, hidden_weight, gate_bias), (head_weight, head_bias) = gate_terms, head_terms
    gates = gate_bias + point @ point_weight.T + hidden @ hidden_weight.T
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4, -1)
    cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
    hidden = output_gate.sigmoid() * cell.tanh()
    return Mixture.from_output(head_bias + hidden @ head_weight.T).sample(noise, temperature), hidden, cell


class _LoopLinear:
    """A linear layer, `bias + Σ input @ weight.T`, that a loop applies at every step.

    Autograd would compute a weight gradient per step. Here the loop gets detached weights, and each step's
    own view of the bias collects that step's output gradient; one matmul then gives a weight's gradient.
    """

    def __init__(self, weights: list[Tensor], bias: Tensor, steps: int) -> None:
        self.inputs: _Inputs = []
        self.weights = [weight.detach().contiguous() for weight in weights]
        self.biases = _CollectGradients.apply(self.inputs, steps, bias.contiguous(), *weights)  # type: ignore[no-untyped-call]

    def terms(self, step: int, rows: Tensor | None) -> tuple[Tensor, ...]:
        return *self.weights, _select(rows, self.biases[step])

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
        gradients_NO = torch.cat(list(map(_select, rows, step_gradients)))
        for_weights = ((torch.cat(each).T @ gradients_NO).T for each in zip(*inputs, strict=True))
        return None, None, torch.stack(step_gradients[: len(rows)]).sum(0), *for_weights
