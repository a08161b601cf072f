"""Sweeps on a private cluster of two cores: real Tune, Optuna, Train and MLflow."""

import os
import re
import signal
from pathlib import Path

import pytest

from photo2strokes.data_shards import raster
from photo2strokes.distributed.sweep.trials import Trials
from photo2strokes.distributed.tracking.mlflow_store import mlflow
from tests.support.helpers import given_to
from tests.support.processes import RAYS_AGENTS
from tests.support.runs import id_of, photo2strokes

pytestmark = pytest.mark.slow


def sweep(folder, data, flags, environment=None):
    return photo2strokes(
        f"sweep --data {data.url} --recipe spatial --size tiny --device cpu --cores 1 --name swept {flags}",
        folder,
        environment,
    )


def records(folder):
    return mlflow.MlflowClient(*[f"sqlite:///{folder}/mlflow.db"] * 2)


def children(folder, parent):
    client = records(folder)
    found = client.search_runs([client.get_run(parent).info.experiment_id], f"tags.mlflow.parentRunId = '{parent}'")
    return sorted(found, key=lambda run: int(run.data.tags["trial"]))


def trials_in(folder, run):
    return Trials(f"{folder}/runs/{id_of(run)}")


def assert_recorded(folder, facts):
    client, runs = records(folder), children(folder, facts["run_id"])
    status = {"finished": "FINISHED", "stopped": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
    assert client.get_run(facts["run_id"]).info.status == "FINISHED"
    for run, trial in zip(runs, facts["trials"], strict=True):
        assert (run.info.status, run.data.tags["outcome"]) == (status[trial["state"]], trial["state"])
        assert {name: float(run.data.params[name]) for name in trial["weights"]} == trial["weights"]
        scores = client.get_metric_history(run.info.run_id, "validation/score")
        assert max((score.value for score in scores), default=None) == trial["score"]
        assert len({score.step for score in scores}) == len(scores)
    assert facts["best"]["score"] == max(trial["score"] for trial in facts["trials"] if trial["state"] == "finished")
    (version,) = client.search_model_versions("name = 'swept'")
    assert version.run_id == runs[facts["best"]["number"] - 1].info.run_id


def test_a_sweep_outlives_a_diverged_trial_and_registers_its_winner(data, tmp_path):
    (tmp_path / "c.yaml").write_text("trials: 3\nlambda: [10, 1e60]\ngamma: 5\nsteps: 10\nvalidations: 2\n")
    with sweep(tmp_path, data, "--config c.yaml") as run:
        facts = run.finish().facts
        run.assert_nothing_is_left()
    assert all(line.startswith(("Run ", "Waiting ", "Trial ", "attempts ")) for line in run.err.splitlines())
    assert "attempts to leave" not in run.err or run.err.endswith("attempts to leave: 0\n")
    assert facts["trials"][0]["weights"] == {"alpha": 0.1, "lambda": 30}
    diverged = [trial for trial in facts["trials"] if trial["state"] == "diverged"]
    assert diverged and all("stopped before update 1" in trial["error"] for trial in diverged)
    assert_recorded(tmp_path, facts)
    settings = given_to("train", "--config", facts["config"])
    assert settings.public().items() > (facts["best"]["weights"] | {"gamma": 5, "steps": 10, "batch": 4}).items()
    assert raster.decode_png(Path(facts["plot"]).read_bytes()).std() > 0
    logged = {file.path for file in records(tmp_path).list_artifacts(facts["run_id"])}
    assert logged == {"best.yaml", "scores.png", "settings.yaml"}


def test_a_killed_sweep_resumes_without_repeating_a_trial_and_asha_stops_some(data, tmp_path):
    with sweep(tmp_path, data, "--trials 6 --steps 120 --validations 4 --learning-rate 1e-6:1e-2") as run:
        trials_in(tmp_path, run)
        run.wait_for(lambda: len(re.findall(r"\) (?:finished|stopped)", run.err)) >= 2)
        run.wait_for(
            lambda: any(
                trials_in(tmp_path, run).folder(t.number).latest() for t in trials_in(tmp_path, run).unfinished()
            )
        )
        run.named("bin/photo2strokes sweep")[0].kill()
        run.assert_nothing_is_left(but=RAYS_AGENTS)
    before = trials_in(tmp_path, run)
    ended = [trial for trial in before.all() if trial.state != "unfinished"]
    for change, words in [("--trials 7", "has --trials 6, not 7"), ("--alpha 1", "has --alpha 0.01:1.0, not 1")]:
        with photo2strokes(f"sweep --resume {id_of(run)} {change}", tmp_path) as refused:
            assert words in refused.finish(2).err
    with photo2strokes(f"sweep --resume {id_of(run)}", tmp_path) as resumed:
        facts = resumed.finish().facts
    after = trials_in(tmp_path, run).all()
    assert len({str(trial.weights) for trial in after}) == len(after) == 6
    assert all(trial in after and str(trial) not in resumed.err for trial in ended)
    assert [trial.weights for trial in after[: len(before.all())]] == [trial.weights for trial in before.all()]
    stopped = [trial for trial in after if trial.state == "stopped"]
    assert stopped and all(30 <= trial.steps < 120 for trial in stopped)
    assert_recorded(tmp_path, facts)


def test_a_trial_whose_process_dies_frees_the_cluster_and_ctrl_c_saves_the_next(data, gate, tmp_path):
    gate.hold_at(15, 25)  # the first dies before it has a score, or ASHA might stop the second for a lower one
    with sweep(tmp_path, data, "--trials 2 --workers 2 --steps 40 --validations 2", gate.environment) as run:
        gate.wait(run, 15)
        (trial,) = run.named("ImplicitFunc")
        trial.kill()
        run.wait_for(lambda: re.search(r"Trial 2 .*Training from", run.err))
        gate.release(15)
        run.wait_for(lambda: re.search(r"Trial 2 .*step 20", run.err))
        os.killpg(run.process.pid, signal.SIGINT)
        run.finish(130).assert_nothing_is_left()
    assert f"photo2strokes sweep --resume {id_of(run)}" in run.err and "Traceback" not in run.err
    assert [child.info.status for child in children(tmp_path, id_of(run))] == ["FAILED", "KILLED"]
    assert records(tmp_path).get_run(id_of(run)).info.status == "KILLED"
    with photo2strokes(f"train --resume {id_of(run)}", tmp_path) as refused:
        assert "use photo2strokes sweep --resume" in refused.finish(2).err
    with photo2strokes(f"sweep --resume {id_of(run)}", tmp_path) as resumed:
        assert [trial["state"] for trial in resumed.finish().facts["trials"]] == ["failed", "finished"]
    assert_recorded(tmp_path, resumed.facts)
