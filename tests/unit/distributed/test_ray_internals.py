"""The private parts of Ray that we rely on are still there, and no other module reaches for any."""

import inspect
import re
from types import SimpleNamespace

import pytest
from ray.train.torch import TorchTrainer

from photo2strokes.distributed.runtime import ray_internals, source_code


def test_no_other_module_imports_a_private_part_of_ray(tmp_path):
    files = source_code.copy_to(tmp_path).rglob("*.py")
    private = re.compile(r"\bray[\w.]*(\.| import )(_|v2\b)")
    assert [file.name for file in files if private.search(file.read_text())] == ["ray_internals.py"]


@pytest.mark.parametrize("ours", [ray_internals.Trainer, ray_internals.PrivateClusterTrainer, ray_internals.WaitLimit])
def test_each_method_overrides_one_of_rays(ours):
    (name,) = (name for name in vars(ours) if not name.startswith("__") and callable(getattr(ours, name)))
    theirs = getattr(ours.__base__, name)
    assert list(inspect.signature(getattr(ours, name)).parameters) == list(inspect.signature(theirs).parameters)


def test_the_callback_that_a_private_cluster_omits_is_one_of_rays_defaults():
    assert f"{ray_internals.CLEANER}(" in inspect.getsource(TorchTrainer._create_default_callbacks)


def test_the_wait_for_workers_is_limited_and_starts_again_when_they_have_run(monkeypatch):
    now, running = [0], object.__new__(ray_internals.RunningState)
    monkeypatch.setattr(ray_internals, "time", SimpleNamespace(time=lambda: now[0]))
    limit = ray_internals.WaitLimit(minutes=1)
    for now[0], before, after in [(59, None, None), (500, running, None), (559, None, None)]:
        limit.after_controller_state_update(before, after)
    now[0] = 561
    with pytest.raises(TimeoutError):
        limit.after_controller_state_update(None, None)
