import copy

import pytest
import yaml

from photo2strokes.common.errors import InputError, without_secrets
from photo2strokes.distributed.runtime import capacity
from photo2strokes.distributed.runtime.capacity import NodeGroup
from photo2strokes.model.recipes import RECIPES
from photo2strokes.model.training.settings import Settings
from tests.support.helpers import ROOT, assert_refused, command, given_to


def test_flags_win_over_a_config_as_people_save_it(tmp_path):
    text = "\ufeff# mine\r\nlearning-rate: 1e-4\r\n\r\nlambda: 5\r\nname: 007\r\nsteps: 9\r\nseed: 2\r\ninit:\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode())
    expected = Settings(learning_rate=0.0001, lambda_=5.0, name="007", minutes=2.0, seed=3)
    assert given_to("train", "--config", tmp_path / "c.yaml", "--minutes", 2, "--seed", 3) == expected


def test_settings_come_back_from_their_text():
    settings = Settings(alpha=0, gamma=1 / 3).resolved("cpu", 2)
    assert Settings.parse({name: str(value) for name, value in settings.public().items()}).resolved() == settings


def test_every_recipe_can_be_asked_for():
    assert [Settings(recipe=name).resolved().recipe for name in RECIPES] == list(RECIPES)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--steps 0", "--steps must be a whole number"),
        ("--batch 2.5", "--batch must be a whole number"),
        ("--alpha nan", "--alpha must be a number"),
        ("--lambda -1", "--lambda must be a number"),
        ("--size huge", "one of tiny, small, full"),
        ("--name a/b", "--name must be"),
        ("--steps 5 --minutes 1", "not both"),
        ("--batch 1 --workers 2", "too few for 2 workers"),
        ("--batch 3 --workers 1:4", "too few for 4 workers"),
        ("--workers 4:2", "a range such as 2:8"),
        ("--workers 0:2", "a range such as 2:8"),
        ("--check --resume 1", "not allowed with"),
        ("--step 5", "--step"),
        ("--config gone.yaml", "gone.yaml: no such file"),
        ("--data gone", "gone is not a data set: no such folder"),
        ("--data s4://bucket", "s4://bucket/manifest.json: Protocol not known"),
        ("--data .", "has no manifest.json"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_made(flags, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_refused(command("train", *flags.split()), words)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("lamda: 3", "did you mean 'lambda'"),
        ("steps: [1]", "--steps must be"),
        ("- a", "setting: value"),
        ("a: [", "line 1"),
    ],
)
def test_a_bad_config_is_named(text, words, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    assert_refused(command("train", "--config", tmp_path / "c.yaml"), "c.yaml", words)


def test_what_does_not_fit_the_data_or_the_first_model_is_refused(sketches_only, trained, tmp_path):
    train_on = ["train", "--data", sketches_only.url]
    for recipe in ("pix2seq", "shortcut-cycle"):
        assert_refused(command(*train_on, "--recipe", recipe), recipe, "pairs")
    assert_refused(command(*train_on, "--init", trained, "--size", "small"), "has --size tiny")
    assert_refused(command(*train_on, "--init", "builtin", "--recipe", "paper"), "builtin has --recipe freehand")
    assert_refused(command(*train_on, "--init", tmp_path / "gone"), "gone is not a model")
    assert_refused(command(*train_on, "--storage", f"{trained}/config.json/below"), "cannot be written")


@pytest.mark.parametrize(
    ("nodes", "asked", "expected"),
    [
        ([NodeGroup(2, 0)], {}, ("cpu", 2, "small", 1)),
        ([NodeGroup(2, 0)], {"workers": 1}, ("cpu", 1, "small", 2)),
        ([NodeGroup(2, 0)], {"workers": 1, "cores": 1}, ("cpu", 1, "small", 1)),
        ([NodeGroup(9, 0)], {"cores": 4}, ("cpu", 2, "small", 4)),
        ([NodeGroup(64, 0)], {"batch": 4}, ("cpu", 4, "small", 8)),
        ([NodeGroup(4, 0), NodeGroup(24, 4, count=3)], {}, ("cuda", 12, "small", 6)),
        ([NodeGroup(8, 1)], {"recipe": "paper"}, ("cuda", 1, "full", 8)),
        ([NodeGroup(8, 1)], {"device": "cpu", "workers": 4}, ("cpu", 4, "small", 2)),
    ],
)
def test_defaults_follow_the_cluster(nodes, asked, expected):
    plan = capacity.plan(Settings(**asked), nodes)
    assert (plan.settings.device, plan.settings.workers.maximum, plan.settings.size, plan.settings.cores) == expected


@pytest.mark.parametrize(("asked", "gpus", "batch"), [("1:8", 5, 10), ("2-3", 4, 6), ("1:64", 2, 64), (None, 6, 12)])
def test_the_default_batch_follows_the_workers_at_the_start_and_has_a_row_for_any_that_come(asked, gpus, batch):
    settings = capacity.plan(Settings(workers=asked), [NodeGroup(8, 1, count=gpus)]).settings
    assert settings.batch == batch
    assert capacity.plan(Settings.parse(settings.public() | {"workers": 1}), [NodeGroup(8, 1)]).settings.batch == batch


@pytest.mark.parametrize(
    "url", ["s3://KEY:se/cr+et@bucket/set", "https://secret@host/set", "https://host/set?X-Amz-Signature=secret"]
)
@pytest.mark.parametrize("setting", ["--data", "--storage", "--init", "PHOTO2STROKES_DATA"])
def test_a_url_with_a_secret_is_refused_and_not_repeated(setting, url, monkeypatch):
    monkeypatch.setenv("PHOTO2STROKES_DATA", url)
    result = command("train", *([setting, url] if setting.startswith("-") else []))
    assert_refused(result, "without keys or a password", "***")
    assert "secret" not in result.err and "cr+et" not in result.err


@pytest.mark.parametrize("text", ["models:/a@champion", "s3://bucket/me@work/a.png", "/tmp/a?b=c", "s3://b/why?.png"])
def test_a_name_that_only_looks_like_a_secret_is_left_alone(text):
    assert without_secrets(text) == text


def test_more_workers_than_the_cluster_can_have_are_refused():
    with pytest.raises(InputError, match="a GPU and a CPU core, and the cluster can have at most 6"):
        capacity.plan(Settings(workers=7), [NodeGroup(16, 2, count=3)])
    with pytest.raises(InputError, match="a GPU and a CPU core, and the cluster can have at most 0"):
        capacity.plan(Settings(device="cuda"), [NodeGroup(16, 0)])


def test_the_cluster_file_is_valid_and_its_gpus_count_before_they_start():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = yaml.safe_load((ROOT / "ray_cluster.yaml").read_text())
    prepared = prepare_config(copy.deepcopy(config))
    validate_config(prepared)
    settings = capacity.plan(Settings(), capacity.launcher_nodes(prepared)).settings
    assert (settings.device, settings.workers.maximum, settings.size) == ("cuda", 4, "small")
    assert all(kind["node_config"]["SecurityGroupIds"] for kind in config["available_node_types"].values())
    assert "0.0.0.0" not in str(prepared) and "security_group" not in prepared["provider"]
