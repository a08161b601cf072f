"""Real process groups, without Ray."""

import os

import pytest
import torch
import torch.distributed as dist
import torch.multiprocessing

from photo2strokes.data_shards.loading.stream import WorkerBatch
from tests.support.helpers import batch_of, flat, new_stepper, relative_error, train_locally

BATCH = 7  # uneven, so that the shares' weights matter


def work(rank, manifest, folder, recipe):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if os.uname().sysname == "Darwin" else "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=2)
    share = WorkerBatch(BATCH, rank, 2)
    stepper = new_stepper(share, recipe=recipe)
    losses = stepper.backward(
        {name: rows[share.rows] for name, rows in batch_of(manifest, BATCH, recipe=recipe).items()}, 0
    )
    by_steps, _ = train_locally(manifest, steps=12, batch=BATCH, recipe=recipe)
    by_time, _ = train_locally(manifest, minutes=0.01, batch=BATCH, recipe=recipe)
    results = {
        "losses": losses,
        "gradients": {name: parameter.grad for name, parameter in stepper.nets.named_parameters()},
        "weights": [flat(model.nets.parameters()) for model in (by_steps, by_time)],
    }
    torch.save(results, folder / f"{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module", params=["spatial", "paper"])
def recipe(request):
    return request.param


@pytest.fixture(scope="module")
def workers(data, recipe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    torch.multiprocessing.spawn(work, (data, folder, recipe), nprocs=2)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


def test_two_workers_gradient_is_one_workers_on_the_same_batch_and_noise(workers, data, recipe):
    alone = new_stepper(WorkerBatch(BATCH), recipe=recipe)
    losses = alone.backward(batch_of(data, BATCH, recipe=recipe), 0)
    for worker in workers:
        torch.testing.assert_close(worker["losses"], losses)
        for name, parameter in alone.nets.named_parameters():
            assert relative_error(worker["gradients"][name], parameter.grad) < 1e-3, name


def test_two_workers_end_with_equal_weights(workers, recipe):
    untrained = flat(new_stepper(WorkerBatch(BATCH), recipe=recipe).nets.parameters())
    for first, second in zip(workers[0]["weights"], workers[1]["weights"], strict=True):
        assert torch.equal(first, second)
        assert not torch.equal(first, untrained)
