"""The captured step against the plain one."""

import pytest
import torch
import torch.distributed as dist

from photo2strokes.data_shards.loading.stream import WorkerBatch
from tests.support.helpers import batch_of, flat, new_stepper, relative_error, train_locally

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
CUDA = torch.device("cuda")


@pytest.fixture(params=["paper", "spatial", "freehand"])
def recipe(request):
    return request.param


def test_the_captured_step_has_the_plain_steps_losses_and_gradients(data, recipe):
    plain, captured = (new_stepper(WorkerBatch(16), CUDA, fast, recipe) for fast in ("off", "experimental"))
    for step in range(4):  # later steps show that a replay reads the new batch, noise and weights
        batch = batch_of(data, 16, step, recipe=recipe)
        torch.testing.assert_close(captured.backward(batch, step), plain.backward(batch, step), rtol=0.01, atol=1e-3)
        for (name, ours), expected in zip(captured.nets.named_children(), plain.nets.children(), strict=True):
            error = relative_error(flat(p.grad for p in ours.parameters()), flat(p.grad for p in expected.parameters()))
            print(step, name, f"{error:.4f}")
            assert error < 0.15, name  # bfloat16 convolutions tip some ReLUs
        plain.step(batch, step, 3e-3)
        captured.nets.load_state_dict(plain.nets.state_dict())


def test_replays_agree_so_streams_do_not_race(data, recipe):
    stepper, batch = new_stepper(WorkerBatch(16), CUDA, "experimental", recipe), batch_of(data, 16, recipe=recipe)
    gradients = []
    for _ in range(50):
        stepper.backward(batch, 0)
        gradients.append(flat(parameter.grad for parameter in stepper.parameters))
    assert max(relative_error(gradient, gradients[0]) for gradient in gradients) < 1e-3


def test_the_loop_learns_under_nccl(data, recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    dist.init_process_group("nccl", f"file://{tmp_path}/rendezvous", rank=0, world_size=1)
    try:
        _, recorder = train_locally(data, CUDA, steps=200, recipe=recipe, fast="experimental")
    finally:
        dist.destroy_process_group()
    first, last = (recorder.reports[index].metrics for index in (0, -2))
    for term in ("loss/sketch_reconstruction", "loss/photo_reconstruction"):
        assert last[term] < 0.8 * first[term]
