"""Who holds the champion alias, in a real MLflow store."""

import shutil
from functools import partial

import numpy as np
import pytest

from photo2strokes import Sketch, Sketcher
from photo2strokes.common.home import demo_data
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.data_shards.synthetic.hands import HANDS
from photo2strokes.distributed.runtime import source_code
from photo2strokes.distributed.tracking import registry
from photo2strokes.distributed.tracking.mlflow_store import mlflow
from photo2strokes.distributed.tracking.tracked_run import TrackedRun
from photo2strokes.model.training.report import Report
from photo2strokes.model.training.validation import Validator
from tests.support.helpers import SPATIAL_FOLDER, public_data, train_locally

pytestmark = pytest.mark.usefixtures("quick_validation")


@pytest.fixture(autouse=True)
def forget_the_store():
    yield
    mlflow.set_tracking_uri(None)


def test_the_better_model_on_the_new_runs_validation_split_is_champion(data, sketches_only, tmp_path):
    weak, blind = str(tmp_path / "weak"), str(tmp_path / "blind")
    train_locally(data, steps=1)[0].save(weak)
    train_locally(sketches_only, steps=5)[0].save(blind)
    champions, package = [], source_code.copy_to(tmp_path)
    for folder, manifest in [
        (blind, sketches_only),
        (weak, data),
        (blind, sketches_only),
        (SPATIAL_FOLDER, data),
        (weak, data),
        (SPATIAL_FOLDER, data),
    ]:
        run = TrackedRun.create("x", {}, manifest.hash, {})
        registry.register(run, folder, "x", manifest, package)
        champions.append(int(run.client.get_model_version_by_alias("x", "champion").version))
    # The first wins unopposed; one that saw photos beats one that did not; a tie leaves the alias alone.
    assert champions == [1, 2, 2, 4, 4, 4]


def test_peoples_sketches_of_other_photos_do_not_displace_a_champion_that_draws_the_right_ones_badly(data):
    validator, random = Validator(data), np.random.default_rng(0)
    people = list(shards.read_sketches(data, "train"))
    of_other_photos = [list(random.choice(people, len(validator.targets))) for _ in range(12)]
    # Right, but so jagged and broken that it is nothing like people's.
    jagged = [HANDS["zigzag"](edges, random).strokes for edges in validator.targets]
    dashes = [[Sketch(tuple(s[n : n + 8] for s in each for n in range(0, len(s) - 1, 7)) * 3) for each in jagged]]
    assert validator.score(of_other_photos).value > validator.score(dashes).value
    assert "clearly nearer the photos" in registry.objection(validator, of_other_photos, dashes * 12)


@public_data
def test_a_champion_falls_to_a_better_model_and_not_to_a_luckier_copy_of_itself(chairs):
    validator, pairs = Validator(chairs), shards.read_pairs(chairs, "validation", 64)
    own = [np.flatnonzero(pairs.owners == photo) for photo in range(len(pairs.photos))]
    people = [[pairs.sketches[each[turn % len(each)]] for each in own] for turn in range(4)]
    luckier = [*people[:3], max(people, key=lambda row: validator.score([row]).value)]
    unlucky = [*people[:3], min(people, key=lambda row: validator.score([row]).value)]
    assert validator.score(luckier).value > validator.score(unlucky).value
    assert "not above that by the spread" in registry.objection(validator, luckier, unlucky)
    assert registry.objection(validator, people, [row[1:] + row[:1] for row in people]) is None


def test_the_shipped_model_beats_an_untrained_one_either_way(data, tmp_path):
    validator = Validator(data)
    shipped = validator.tries(Sketcher.load("builtin-spatial").model, fresh=True)
    for seed in range(3):
        untrained = validator.tries(train_locally(data, steps=1, seed=seed)[0], fresh=True)
        assert "clearly nearer" in registry.objection(validator, untrained, shipped)
        assert registry.objection(validator, shipped, untrained) is None


def test_everything_stays_in_a_home_folder_of_any_name(data, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("PHOTO2STROKES_HOME", str(home := tmp_path / "homes" / "my%20home a::b 100% #1? é [x]"))
    run = TrackedRun.create("x", {}, data.hash, {})
    run.log_checkpoint(trained, "best")
    registry.register(run, trained, "x", data, source_code.copy_to(tmp_path))
    mlflow.set_tracking_uri(None)
    for uri in ("models:/x@champion", f"runs:/{run.id}/checkpoints/best"):
        assert Sketcher.load(uri).model.config.draws
    assert list(home.parent.iterdir()) == [home] and (home / "mlflow.db").exists()
    assert len(list(home.rglob("model.safetensors"))) == 2


def test_a_report_arrives_once_even_if_its_answer_was_lost_or_its_step_is_done_again(data, monkeypatch):
    run = TrackedRun.create("x", {}, data.hash, {})
    log_batch = run.client.log_batch
    for step in (1, 2, 1, 2, 3):
        run.log(Report(step, 0, {"loss": step}, moment=len(run.unsent)))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(run.client, "log_batch", lambda *batch: [log_batch(*batch), 1 / 0])
        run.flush()
    run.flush()
    assert [metric.step for metric in run.client.get_metric_history(run.id, "loss")] == [1, 2, 3]


@pytest.mark.parametrize("call", ["create_model_version", "set_registered_model_alias"])
def test_registering_that_was_cut_short_gives_one_version_and_one_model(call, data, trained, tmp_path, monkeypatch):
    run = TrackedRun.create("x", {}, data.hash, {})
    register = partial(registry.register, run, trained, "x", data, source_code.copy_to(tmp_path))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(run.client, call, lambda *_, **__: 1 / 0)
        register()
    first, again = register(), register()
    assert first == again and (first.uri, first.is_champion) == ("models:/x/1", True)
    assert len(run.client.search_logged_models([run.client.get_run(run.id).info.experiment_id])) == 1
    assert Sketcher.load(f"runs:/{run.id}/model").model.config.draws


@pytest.mark.slow
def test_a_score_on_synthetic_photos_displaces_only_a_champion_that_saw_no_photo(data, sketches_only, tmp_path):
    weak, weak_on_photos = str(tmp_path / "weak"), str(tmp_path / "photos")
    train_locally(sketches_only, steps=1, recipe="spatial")[0].save(weak)
    train_locally(data, steps=1, recipe="spatial")[0].save(weak_on_photos)
    package, wins = source_code.copy_to(tmp_path), {}
    for name, champion in {"weak": weak, "weak_on_photos": weak_on_photos}.items():
        for folder in (champion, SPATIAL_FOLDER):
            run = TrackedRun.create(name, {}, sketches_only.hash, {})
            wins[name] = registry.register(run, folder, name, sketches_only, package).is_champion
    assert wins == {"weak": True, "weak_on_photos": False}


def test_a_run_on_the_demo_set_does_not_displace_a_model_of_other_data(data, sketches_only, tmp_path):
    train_locally(data, steps=1)[0].save(weak := str(tmp_path / "weak"))
    demo, package, wins = Manifest.read(str(shutil.copytree(data.url, demo_data()))), source_code.copy_to(tmp_path), {}
    for name, first_data in {"real": sketches_only, "demo": demo}.items():
        for folder, manifest in ((weak, first_data), (SPATIAL_FOLDER, demo)):
            run = TrackedRun.create(name, {}, manifest.hash, {})
            wins[name] = registry.register(run, folder, name, manifest, package).is_champion
    assert wins == {"real": False, "demo": True}
