"""One small run on two workers, which every disturbed run must equal."""

import os
import re

import pytest
import torch
import torch.distributed as dist
import torch.multiprocessing

from photo2strokes.model.builtin import BUILTIN_FOLDERS
from tests.support.helpers import train_locally
from tests.support.processes import Started

STEPS, VALIDATIONS = 30, 3
SCORED = [10, 20, 30]
HELD = 15  # a step between two checkpoints
QUICK = "--recipe spatial --size tiny --device cpu"  # cheaper than the default, which the demo's test runs on Ray
FLAGS = f"{QUICK} --workers 2 --cores 1 --batch 3 --steps {STEPS} --validations {VALIDATIONS}"
LAST_WEIGHTS = f"checkpoints/step-{STEPS:08d}/model.safetensors"


def on_two_workers(function, *arguments):
    """Calls `function(rank, *arguments)` in two processes, which are forked from one that has imported torch."""
    torch.multiprocessing.set_forkserver_preload(["torch._dynamo", __name__])
    torch.multiprocessing.start_processes(function, arguments, nprocs=2, start_method="forkserver")


def join_two_workers(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if os.uname().sysname == "Darwin" else "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=2)


def _work(rank, manifest, folder):
    join_two_workers(rank, folder)
    train_locally(manifest, folder=folder, recipe="spatial", steps=STEPS, batch=3)
    dist.destroy_process_group()


def undisturbed_weights(manifest, folder):
    """Made without Ray, S3 or any checkpoint on the way."""
    on_two_workers(_work, manifest, folder)
    return (folder / str(STEPS) / "model.safetensors").read_bytes()


def photo2strokes(line, folder, environment=None, **options):
    environment = {"PHOTO2STROKES_HOME": str(folder)} | (environment or {})
    return Started(["photo2strokes", *line.split(), "--json"], folder, environment, folder, **options)


def id_of(run):
    """Waits until the command has said it."""
    run.wait_for(lambda: re.search(r"Run (\w+):", run.err + run.out))
    return re.search(r"Run (\w+):", run.err + run.out)[1]


def assert_one_whole_record(client, run_id, name):
    (run,) = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    assert (run.info.run_id, run.info.status) == (run_id, "FINISHED")
    assert [version.run_id for version in client.search_model_versions(f"name = '{name}'")] == [run_id]
    assert sorted(metric.step for metric in client.get_metric_history(run_id, "validation/score")) == SCORED
    steps = [metric.step for metric in client.get_metric_history(run_id, "loss/generators")]
    assert len(steps) == len(set(steps)) and set(SCORED) <= set(steps)


def register_builtin(data, folder):
    """Returns the version's URI, and that of the new store in `folder` that holds it."""
    from photo2strokes.distributed.runtime import source_code
    from photo2strokes.distributed.tracking import mlflow_store, registry
    from photo2strokes.distributed.tracking.tracked_run import TrackedRun

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PHOTO2STROKES_HOME", str(folder / "home"))
        run, package = TrackedRun.create("shipped", {}, data.hash, {}), source_code.copy_to(folder / "source")
        registered, store = (
            registry.register(run, BUILTIN_FOLDERS["builtin"], "shipped", data, package),
            mlflow_store.tracking_uri(),
        )
        mlflow_store.mlflow.set_tracking_uri(None)
    return registered.uri, store
