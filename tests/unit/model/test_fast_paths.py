"""Each way in which a step is made faster, against the plain way."""

from itertools import pairwise

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks import plain_step
from photo2strokes.data_shards.loading.stream import WorkerBatch
from photo2strokes.model.accelerate import compiler_settings, mode
from photo2strokes.model.paper import winograd
from photo2strokes.model.training import step
from tests.support.helpers import batch_of, flat, new_networks, new_stepper, relative_error

every_family = pytest.mark.parametrize("recipe", ["paper", "spatial", "freehand"])


def losses_and_gradients(stepper, batch):
    losses = stepper.backward(batch, 0)
    return losses, {name: flat(p.grad for p in network.parameters()) for name, network in stepper.nets.named_children()}


def assert_alike(ours, expected, *, losses, gradients):
    torch.testing.assert_close(ours[0], expected[0], rtol=losses, atol=losses / 10)
    errors = {name: relative_error(ours[1][name], expected[1][name]) for name in expected[1]}
    assert len(errors) == 10 and max(errors.values()) < gradients, errors


@pytest.mark.parametrize(("name", "shape"), [("E_I", (3, 224, 224)), ("G_I", (128,)), ("D_I", (3, 224, 224))])
def test_the_photo_networks_have_the_baselines_outputs_and_gradients(name, shape):
    trainer, ours = plain_step.Trainer(224, "cpu"), getattr(new_networks(size="full"), name)
    plain = {**trainer.g, **trainer.d}[name]
    layers = [layer for layer in plain.modules() if not list(layer.children())]
    for layer, following in pairwise(layers):
        if isinstance(following, nn.InstanceNorm2d):
            layer.bias = None  # the norm cancels it
            nn.init.normal_(following.weight, 1, 0.2), nn.init.normal_(following.bias, 0, 0.2)
    nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(plain.parameters()), ours.parameters())
    inputs = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    found, expected = ours(inputs), plain(inputs)
    assert relative_error(found.detach(), expected.detach()) < 1e-5
    gradients = [
        flat(torch.autograd.grad(outputs.sin().sum(), [inputs, *network.parameters()]))
        for outputs, network in ((found, ours), (expected, plain))
    ]
    assert relative_error(*gradients) < 0.01  # rounding tips a few ReLUs


@pytest.mark.parametrize(("kind", "side"), [(winograd.Downsampling, 28), (winograd.Upsampling, 14)])
def test_winograds_convolutions_have_the_plain_ones_outputs_and_gradients(kind, side):
    layer, grid = kind(6, 5, 4, 2, 1, bias=False), torch.rand(17, 6, side, side, requires_grad=True)
    results = [
        (outputs.detach(), *torch.autograd.grad(outputs.sin().sum(), [grid, layer.weight]))
        for outputs in (layer(grid), super(kind, layer).forward(grid))
    ]
    assert all(0 < relative_error(ours, plain) < 1e-4 for ours, plain in zip(*results, strict=True))


@every_family
def test_a_batch_in_parts_has_the_losses_and_gradients_of_the_whole(recipe, data, monkeypatch):
    share = WorkerBatch(14, 1, 2)
    batch, whole = batch_of(data, 7, recipe=recipe), new_stepper(share, recipe=recipe)
    monkeypatch.setattr(step, "CPU_MICRO_BATCH", 3)
    in_parts = new_stepper(share, recipe=recipe)
    assert (len(whole.parts), len(in_parts.parts)) == (1, 3)
    assert_alike(*(losses_and_gradients(each, batch) for each in (in_parts, whole)), losses=1e-5, gradients=1e-3)


@every_family
def test_bfloat16_stays_near_float32(recipe, data, monkeypatch):
    monkeypatch.setattr(step, "has_bfloat16", lambda device: True)  # torch emulates it where it must
    batch = batch_of(data, 8, recipe=recipe)
    fast, plain = (
        losses_and_gradients(new_stepper(WorkerBatch(8), fast=f, recipe=recipe), batch) for f in ("on", "off")
    )
    assert not torch.equal(fast[0], plain[0])
    assert_alike(fast, plain, losses=0.01, gradients=0.15)


@every_family
def test_static_shapes_and_compiling_change_no_loss_or_gradient(recipe, data):
    batch = batch_of(data, 4, recipe=recipe)
    plain = losses_and_gradients(new_stepper(WorkerBatch(4), recipe=recipe), batch)
    traced = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    # This backend traces both passes as for a GPU, and needs no C compiler.
    stance = torch.compiler.set_stance(force_backend="aot_eager")
    with stance, compiler_settings(), mode(static_shapes=True, compiled=True):
        static = losses_and_gradients(new_stepper(WorkerBatch(4), recipe=recipe), batch)
    assert 0 < torch._dynamo.utils.counters["stats"]["unique_graphs"] - traced < 20  # not one a drawing step
    assert_alike(static, plain, losses=1e-5, gradients=1e-3)


class NothingFromTheHost(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves([args, kwargs]) if isinstance(leaf, torch.Tensor)]
        assert operation is not torch.ops.aten.lift_fresh.default, "a tensor is made from Python's numbers"
        assert all(tensor.is_meta or not tensor.ndim for tensor in tensors), operation
        return operation(*args, **(kwargs or {}))


@every_family
def test_a_step_with_static_shapes_neither_waits_for_the_device_nor_copies_to_it(recipe, data):
    """On the meta device, reading a value or a shape that depends on one raises."""
    stepper, meta = new_stepper(WorkerBatch(2), recipe=recipe), torch.device("meta")
    whole = batch_of(data, 2, recipe=recipe)
    stepper.nets.to(meta)
    stepper.noise.device = meta
    stepper.sides = {"generators": list(stepper.nets.G_S.parameters())}
    batch = {
        name: (rows[..., :6, :] if rows.shape[-1] == 5 else rows).to(meta)  # stroke-5, cut short
        for name, rows in whole.items()
    }
    with mode(static_shapes=True), NothingFromTheHost():
        assert stepper._gradients(batch).is_meta
    with pytest.raises(RuntimeError, match="meta"):
        stepper._gradients(batch)
