"""What each release stored opens, draws, is started from and resumes. `tools/store_release.py` made the archives."""

import sys

import numpy as np
import pytest

from photo2strokes import Sketcher
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.formats.readers import sketch_files
from photo2strokes.data_shards.manifest import SPLITS
from photo2strokes.distributed.runs import lease, settings_file
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.distributed.sweep.trials import Trials
from photo2strokes.distributed.tracking.model_source import model_folder
from photo2strokes.model.drawing import Model, read_tensors
from photo2strokes.model.evaluation import report, table
from photo2strokes.model.training import loop
from photo2strokes.model.training.settings import Settings
from photo2strokes.model.training.validation import Validator
from tests.support.helpers import CPU, Recorder, command, ink_distance, train_locally
from tests.support.processes import Started
from tests.support.released import ARCHIVES

pytestmark = pytest.mark.usefixtures("quick_validation")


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


def test_its_checkpoint_resumes_with_its_optimiser(release, tmp_path):
    folder = RunFolder(str(release.home / "runs" / release.facts["stopped_run"]))
    settings, stored = Settings.parse(settings_file.read(f"{folder.url}/settings.yaml")).resolved(), folder.latest()
    recorder = Recorder(tmp_path / "resumed", stop_after=1)
    loop.train(settings, release.data, CPU, recorder, resume_from=stored.url)
    then, now = (read_tensors(f"{url}/optimizer.safetensors") for url in (stored.url, *recorder.checkpoints.values()))
    assert then.keys() == now.keys()
    assert {int(count) for name, count in now.items() if name.endswith("/step")} == {stored.position.step + 1}


def test_its_checkpoints_are_scored_again_so_that_they_compare_with_new_ones(release):
    folder = Trials(str(release.home / "runs" / release.facts["stopped_sweep"])).folder(1)
    before = folder.checkpoints()
    folder.rescore(release.data)
    best = folder.best()
    assert best.position.score == Validator(release.data).value_of(Model.load(best.url))
    assert best.position.score not in [saved.position.score for saved in before]
    assert [(s.url, s.position.step) for s in folder.checkpoints()] == [(s.url, s.position.step) for s in before]


def test_its_lease_is_understood(tmp_path):
    (tmp_path / "lease.json").write_text(
        '{"format": "photo2strokes lease", "version": 1, "holder": "a", "renewed": 1.5}'
    )
    assert lease.Lease(str(tmp_path), "a").is_held() and not lease.Lease(str(tmp_path), "b").is_held()


def test_its_evaluation_opens_and_has_the_fields_of_a_new_one(release, backbone, quick_judges, tmp_path):
    then = table.FORMAT.read(str(tmp_path / "report"), dict)
    assert then["data_hash"] == release.data.hash and report.notes(then)
    flags = ("--model", "models:/spatial/1", "--backbone", backbone.url, "--out", tmp_path / "new")
    assert command("evaluate", "--data", release.data.url, *flags).status == 0
    now = table.FORMAT.read(str(tmp_path / "new"), dict)
    assert then.keys() <= now.keys()
    for old, new in zip(then["rows"], now["rows"], strict=True):
        assert old["name"] == new["name"] and old.keys() <= new.keys()
    assert then["rows"][1]["edge_distance"] == pytest.approx(now["rows"][1]["edge_distance"])
