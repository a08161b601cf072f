"""What each release stored opens, draws, is started from and resumes. `tools/store_release.py` made the archives."""

import json
import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from photo2strokes import Sketcher
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.formats.readers import sketch_files
from photo2strokes.data_shards.manifest import SPLITS, Manifest
from photo2strokes.distributed.runs import lease
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.distributed.sweep.trials import Trials
from photo2strokes.distributed.tracking.mlflow_store import mlflow
from photo2strokes.distributed.tracking.model_source import model_folder
from photo2strokes.model.drawing import read_tensors
from photo2strokes.model.evaluation import report, table
from photo2strokes.model.training.validation import Validator
from tests.support.helpers import command, ink_distance, train_locally
from tests.support.processes import Started
from tests.support.runs import photo2strokes

ARCHIVES = sorted(Path(__file__).parents[1].glob("released/*.tar.xz"))
BUILT_IN = "/tmp/released"
PLACES = {  # where MLflow's database holds absolute paths
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
    "params": "value",
}


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name.removesuffix(".tar.xz"))
def release(request, tmp_path):
    """Its home folder is this test's own."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / "home" / "mlflow.db")) as database, database:
        for name, column in PLACES.items():
            database.execute(f"UPDATE {name} SET {column} = replace({column}, ?, ?)", (BUILT_IN, str(tmp_path)))
    facts, store = json.loads((tmp_path / "facts.json").read_text()), f"sqlite:///{tmp_path}/home/mlflow.db"
    yield SimpleNamespace(facts=facts, store=store, data=Manifest.read(str(tmp_path / "data")), home=tmp_path / "home")
    mlflow.set_tracking_uri(None)


def test_there_is_a_release():
    assert ARCHIVES[0].name == "0.1.0.tar.xz"


def test_its_data_set_opens_whole(release):
    inspected, packed = command("inspect", release.data.url, "--json").facts, release.facts["data"]
    assert (inspected["hash"], inspected["counts"]) == (packed["hash"], packed["counts"])
    pairs = [shards.read_pairs(release.data, split, 64) for split in SPLITS]
    assert [sum(len(each.photos) for each in pairs), sum(len(each.sketches) for each in pairs)] == [12, 24]


@pytest.mark.parametrize("recipe", ["spatial", "paper"])
def test_its_models_have_every_weight_draw_as_they_did_and_can_be_started_from(recipe, release, tmp_path):
    sketcher = Sketcher.load(f"models:/{recipe}@champion", device="cpu")
    (then,) = sketch_files.read_sketches([str(tmp_path / f"{recipe}.ndjson")])
    assert then.sketch.point_count > 5 and ink_distance(sketcher.draw(tmp_path / "photo.png"), then.sketch) < 1
    assert np.ptp(sketcher.imagine(then.sketch)) > 0
    with model_folder(f"models:/{recipe}/1") as folder:
        ours = sketcher.model.nets.state_dict()
        assert all(ours[name].equal(stored) for name, stored in read_tensors(f"{folder}/model.safetensors").items())
        _, recorder = train_locally(release.data, init_from=folder, recipe=recipe, steps=2, batch=2)
    assert recorder.reports[0].score == pytest.approx(Validator(release.data).value_of(sketcher.model), rel=0.5)
    assert recorder.reports[-1].step == 2


def test_its_registered_model_predicts_through_mlflow(release, tmp_path):
    code = """
import mlflow, pandas
photos = pandas.DataFrame({"image": [open("photo.png", "rb").read()]})
print(mlflow.pyfunc.load_model("models:/spatial@champion").predict(photos).svg[0], end="")
"""
    with Started([sys.executable, "-c", code], tmp_path, {"MLFLOW_TRACKING_URI": release.store}, tmp_path) as run:
        assert run.finish().out.count("<path") == len(
            Sketcher.load("models:/spatial/1").draw(tmp_path / "photo.png").strokes
        )


def test_its_stopped_run_resumes_where_it_was(release):
    run_id = release.facts["stopped_run"]
    folder = RunFolder(str(release.home / "runs" / run_id))
    reached = folder.latest().position.step
    with photo2strokes(f"train --resume {run_id}", release.home) as run:
        assert (run.finish().facts["steps"], run.facts["model_uri"]) == (50, "models:/run/1")
    assert 0 < reached < 50 and f"Training from step {reached} " in run.err
    steps = [metric.step for metric in mlflow.MlflowClient(release.store).get_metric_history(run_id, "loss/generators")]
    assert sorted(steps) == [each.step for each in folder.reports() if "loss/generators" in each.metrics]
    assert min(steps) <= reached


def test_its_stopped_sweep_finishes_only_what_was_left(release):
    sweep_id = release.facts["stopped_sweep"]
    trials = Trials(str(release.home / "runs" / sweep_id))
    (first, second), reached = trials.all(), trials.folder(2).latest().position.step
    assert (first.state, second.state) == ("finished", "unfinished")
    with photo2strokes(f"sweep --resume {sweep_id}", release.home) as run:
        kept, resumed = run.finish().facts["trials"]
    assert (kept, resumed["weights"], resumed["steps"]) == (vars(first), second.weights, 50)
    assert run.err.count("Training from") == 1 and f"Training from step {reached} " in run.err


def test_its_lease_is_understood(tmp_path):
    (tmp_path / "lease.json").write_text(
        '{"format": "photo2strokes lease", "version": 1, "holder": "a", "renewed": 1.5}'
    )
    assert lease.Lease(str(tmp_path), "a").is_held() and not lease.Lease(str(tmp_path), "b").is_held()


def test_its_evaluation_opens_and_has_the_fields_of_a_new_one(release, backbone, tmp_path):
    then = table.FORMAT.read(str(tmp_path / "report"), dict)
    assert then["data_hash"] == release.data.hash and report.notes(then)
    flags = ("--model", "models:/spatial/1", "--backbone", backbone.url, "--out", tmp_path / "new")
    assert command("evaluate", "--data", release.data.url, *flags).status == 0
    now = table.FORMAT.read(str(tmp_path / "new"), dict)
    assert then.keys() <= now.keys()
    for old, new in zip(then["rows"], now["rows"], strict=True):
        assert old["name"] == new["name"] and old.keys() <= new.keys()
    assert then["rows"][1]["edge_distance"] == pytest.approx(now["rows"][1]["edge_distance"])
