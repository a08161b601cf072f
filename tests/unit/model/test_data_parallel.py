"""Real process groups, without Ray."""

import pytest
import torch
import torch.distributed as dist

from photo2strokes.data_shards.loading.stream import WorkerBatch
from photo2strokes.model.freehand.networks import FreehandNetworks
from photo2strokes.model.training import loop
from tests.support.helpers import batch_of, flat, new_networks, new_stepper, relative_error, train_locally
from tests.support.runs import join_two_workers, on_two_workers

RECIPES = ("spatial", "freehand", "paper")
BATCH = 5  # uneven, so that the shares' weights matter


def three_updates(manifest, recipe, worker_batch):
    """Returns the first losses and gradients, and how far three updates move the weights."""
    stepper = new_stepper(worker_batch, recipe=recipe)
    batch = {name: rows[worker_batch.rows] for name, rows in batch_of(manifest, BATCH, recipe=recipe).items()}
    losses, before = stepper.backward(batch, 0).clone(), flat(stepper.parameters)
    gradients = {name: parameter.grad.clone() for name, parameter in stepper.nets.named_parameters()}
    for step in range(3):
        stepper.step(batch, step, 1e-4)
    return {"losses": losses, "gradients": gradients, "update": flat(stepper.parameters) - before}


def work(rank, manifest, folder):
    join_two_workers(rank, folder)
    loop.STEPS_PER_REPORT["cpu"], FreehandNetworks.VALIDATION_PHOTOS = 2, 2  # in this process only
    for recipe in RECIPES:
        results = three_updates(manifest, recipe, WorkerBatch(BATCH, rank, 2))
        # Each rank has its own first weights, as on two kinds of processor, and its own clock.
        results["weights"] = flat(
            train_locally(manifest, minutes=0.002, batch=BATCH, recipe=recipe, seed=rank)[0].nets.parameters()
        )
        torch.save(results, folder / f"{recipe}-{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def workers(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    on_two_workers(work, data, folder)
    return {recipe: [torch.load(folder / f"{recipe}-{rank}.pt") for rank in range(2)] for recipe in RECIPES}


@pytest.mark.parametrize("recipe", RECIPES)
def test_two_workers_gradient_and_updates_are_one_workers_on_the_same_batch_and_noise(workers, data, recipe):
    alone = three_updates(data, recipe, WorkerBatch(BATCH))
    for worker in workers[recipe]:
        torch.testing.assert_close(worker["losses"], alone["losses"])
        for name, gradient in alone["gradients"].items():
            assert (worker["gradients"][name] - gradient).norm() <= 1e-4 * gradient.norm(), name
        assert relative_error(worker["update"], alone["update"]) < 1e-3
    assert torch.equal(workers[recipe][0]["update"], workers[recipe][1]["update"])


@pytest.mark.parametrize("recipe", RECIPES)
def test_two_workers_that_begin_apart_stop_together_with_equal_weights(workers, recipe):
    first, second = (worker["weights"] for worker in workers[recipe])
    assert torch.equal(first, second)
    assert not torch.equal(first, flat(new_networks(recipe=recipe).parameters()))
