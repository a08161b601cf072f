"""Runs that are disturbed, against real servers. Each must end as one run, with an undisturbed run's weights."""

import os
import re
import signal
import time
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from fsspec import filesystem

from photo2strokes.common import storage
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.distributed.tracking.mlflow_store import mlflow
from photo2strokes.model.drawing import Model
from tests.support import runs
from tests.support.processes import AS_ROOT, CAN_SEAL, HOST, RAYS_AGENTS, Started
from tests.support.runs import FLAGS, HELD, LAST_WEIGHTS, id_of, photo2strokes
from tests.support.servers import BUCKET, require

pytestmark = pytest.mark.slow
# Put on the workers' path, it kills the writer once, when one checkpoint has its weights and not yet its optimiser.
DIE_WHILE_WRITING = """
import os, pathlib
replace = os.replace
def die_once(source, target):
    if str(target).endswith("step-00000020/optimizer.safetensors") and not os.path.exists(__file__ + ".died"):
        pathlib.Path(__file__ + ".died").touch()
        os.kill(os.getpid(), 9)
    replace(source, target)
os.replace = die_once
"""


@pytest.fixture
def case(servers, data, undisturbed, gate, tmp_path):
    name = uuid.uuid4().hex
    filesystem("s3").put(f"{data.url}/", f"{BUCKET}/{name}/data", recursive=True)

    def train(flags="", storage=f"{BUCKET}/{name}/runs", **environment):
        places = f"--data {BUCKET}/{name}/data --storage {storage} --name {name}"
        run = photo2strokes(f"train {FLAGS} {places} {flags}", tmp_path, gate.environment | environment, beside=HOST)
        run.storage = storage
        return run

    @contextmanager
    def held(**environment):
        """A run that waits between its first two checkpoints."""
        gate.hold_at(HELD)
        with train(**environment) as run:
            gate.wait(run, HELD)
            yield run

    def resume(run, flags=""):
        again = photo2strokes(f"train --resume {id_of(run)} {flags}", tmp_path, beside=HOST)
        again.storage = run.storage
        return again

    def assert_as_if_undisturbed(run):
        assert run.finish().facts["steps"] == runs.STEPS
        assert storage.read(f"{folder_of(run).url}/{LAST_WEIGHTS}") == undisturbed
        runs.assert_one_whole_record(servers.mlflow.records, id_of(run), name)
        assert "Traceback" not in run.err

    return SimpleNamespace(
        name=name, train=train, held=held, resume=resume, assert_as_if_undisturbed=assert_as_if_undisturbed
    )


def folder_of(run):
    return RunFolder(f"{run.storage}/{id_of(run)}")


def test_a_kill_during_a_checkpoints_write_goes_back_to_the_last_whole_one(case, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(DIE_WHILE_WRITING)
    with case.train(storage=tmp_path / "runs", PYTHONPATH=str(tmp_path)) as run:
        case.assert_as_if_undisturbed(run)
    assert "Training from step 10 " in run.err
    assert not list((tmp_path / "runs").rglob("*.partial"))


def test_a_live_run_cannot_be_resumed_and_one_whose_driver_was_killed_can(case):
    with case.held() as run:
        with case.resume(run) as second:
            assert "still going" in second.finish(2).err
        run.process.kill()
        run.assert_nothing_is_left(but=RAYS_AGENTS)
    with case.resume(run) as resumed:
        case.assert_as_if_undisturbed(resumed)
    assert "from step 10 " in resumed.err


def test_sigterm_to_the_whole_group_saves_and_fewer_workers_go_on_from_there(case, servers, undisturbed):
    with case.held() as run:
        os.killpg(run.process.pid, signal.SIGTERM)
        run.finish(130).assert_nothing_is_left()
    assert run.err.splitlines()[-2:] == [
        f"To resume: photo2strokes train --resume {id_of(run)}",
        "photo2strokes: error: interrupted",
    ]
    saved = folder_of(run).latest().position.step
    records = servers.mlflow.records
    assert saved == HELD == max(metric.step for metric in records.get_metric_history(id_of(run), "loss/generators"))
    with case.resume(run, "--workers 1") as resumed:
        assert resumed.finish().facts["steps"] == runs.STEPS
    assert f"from step {saved} on 1 worker " in resumed.err and "batch 3" in resumed.err
    runs.assert_one_whole_record(records, id_of(run), case.name)
    losses = {metric.step: metric.value for metric in records.get_metric_history(id_of(run), "loss/painted")}
    assert losses[runs.STEPS] < losses[HELD] < losses[10]


def test_a_run_waits_while_s3_is_away_for_30_seconds(case, servers, gate):
    with case.held() as run:
        servers.s3.kill()
        gate.release(HELD)
        run.wait_for(lambda: re.search("Waiting up to 600 s for s3://.*/(lease|reports|checkpoints)", run.err))
        time.sleep(30)  # the length of the outage
        servers.s3.start()
        case.assert_as_if_undisturbed(run)
    assert "Waiting up to 600 s for s3://" in run.err and "worker was lost" not in run.err


def test_training_goes_on_while_mlflow_is_away_and_all_arrives_when_it_is_back(case, servers, gate):
    gate.hold_at(HELD + 10)
    with case.held() as run:
        servers.mlflow.kill()
        gate.release(HELD)
        run.wait_for(lambda: "MLflow is unreachable; training continues" in run.err)
        gate.release(HELD + 10)
        run.wait_for(lambda: "s for MLflow" in run.err)
        assert folder_of(run).is_trained()
        servers.mlflow.start()
        case.assert_as_if_undisturbed(run)
    assert servers.mlflow.password not in run.err


def test_what_mlflow_missed_arrives_by_resuming(case, servers, gate):
    with case.held(PHOTO2STROKES_PATIENCE="5") as run:
        servers.mlflow.kill()
        gate.release(HELD)
        run.finish(1).assert_nothing_is_left()
    assert "MLflow was unreachable" in run.err and f"--resume {id_of(run)}" in run.err
    assert servers.mlflow.password not in run.err
    servers.mlflow.start()
    servers.mlflow.ready()
    with case.resume(run) as resumed:
        case.assert_as_if_undisturbed(resumed)
    assert "Training from" not in resumed.err
    artifacts = servers.mlflow.records.get_run(id_of(run)).info.artifact_uri.replace(
        "mlflow-artifacts:", f"{BUCKET}/mlflow"
    )
    assert storage.names_below(f"{artifacts}/drawings") == [f"step-{step:08d}.png" for step in runs.SCORED]


def test_a_full_disk_leaves_the_earlier_checkpoint_whole(data, undisturbed, tmp_path):
    require(CAN_SEAL, "namespaces")
    disk, copy, room = tmp_path / "disk", tmp_path / "copy", 7 * len(undisturbed)  # a checkpoint is nearly 3 models
    disk.mkdir()
    script = f"""mount -t tmpfs -o size={room} tmpfs {disk}
        photo2strokes train {FLAGS} --data {data.url} --storage {disk} --name full; status=$?
        cp -r {disk} {copy}; exit $status"""
    with Started(["unshare", "--mount", *AS_ROOT, "sh", "-c", script], tmp_path, {}) as run:
        assert re.search(rf"error: {disk}/\S+: No space left on device", run.finish(2).err)
    whole = RunFolder(f"{copy}/{id_of(run)}").checkpoints()
    assert 0 < len(whole) < 3 and all(Model.load(saved.url).config.draws for saved in whole)
    with photo2strokes(f"train --resume {id_of(run)} --storage {copy}", tmp_path / "home") as resumed:
        assert f"from step {whole[-1].position.step} " in resumed.finish().err
    assert (copy / id_of(run) / LAST_WEIGHTS).read_bytes() == undisturbed
    records = mlflow.MlflowClient(f"sqlite:///{tmp_path}/home/mlflow.db")
    assert records.get_run(id_of(run)).data.tags["now_at/storage"] == str(copy)
