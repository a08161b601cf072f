"""Which checkpoints and reports count, and who may write them."""

import shutil
import time
from types import SimpleNamespace

import numpy as np
import pytest

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.distributed.runs import lease
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.model.training.position import Position
from photo2strokes.model.training.report import SCORE, Report

GRID = np.full((4, 4, 3), 7, np.uint8)


def add(folder, step, score=None, killed=False):
    def save(url):
        storage.write(f"{url}/model.safetensors", b"weights")
        if killed:
            raise KeyboardInterrupt
        Position(step, score=score).write(url)

    last = Report(step, 0, {}) if score is None else Report(step, 0, {SCORE: score}, GRID)
    folder.add([Report(step - 1, 0, {"loss": 1.0}), last], save)


def test_the_best_and_the_last_three_are_kept_and_all_reports(tmp_path):
    folder = RunFolder(str(tmp_path))
    for step, score in {10: 0.1, 20: 0.5, 30: 0.2, 40: 0.3, 50: 0.4, 55: None}.items():
        add(folder, step, score)
    assert sorted(path.name[-2:] for path in (tmp_path / "checkpoints").iterdir()) == ["20", "40", "50", "55"]
    assert (folder.best().position.step, folder.latest().position.step) == (20, 55)
    reports = list(folder.reports(after=40))
    assert [(report.step, report.score) for report in reports] == [(49, None), (50, 0.4), (54, None), (55, None)]
    np.testing.assert_array_equal(reports[1].grid, GRID)
    assert len(list(folder.reports())) == 12
    shutil.rmtree(folder.latest().url)
    assert folder.latest().position.step == 50


def test_a_torn_checkpoint_and_its_score_never_count(tmp_path):
    folder = RunFolder(str(tmp_path))
    add(folder, 10, 0.1)
    with pytest.raises(KeyboardInterrupt):
        add(folder, 20, 0.9, killed=True)
    assert folder.latest() == folder.best() and max(report.step for report in folder.reports()) == 10
    folder.discard_unfinished()
    assert not list(tmp_path.rglob("step-*20"))
    add(folder, 25, 0.2)  # a run by --minutes saves at other steps the second time
    assert [report.score for report in folder.reports() if report.score] == [0.1, 0.2]


def test_a_lease_in_use_is_refused_and_a_dead_ones_holder_is_shut_out(tmp_path, monkeypatch):
    def until_it_is_renewed(seconds):
        before = (tmp_path / "lease.json").read_bytes()
        while (tmp_path / "lease.json").read_bytes() == before:
            assert time.monotonic() < deadline, "the lease is not renewed"
            time.sleep(0.01)

    deadline, clock = time.monotonic() + 120, SimpleNamespace(time=time.time, sleep=until_it_is_renewed)
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.05)
    monkeypatch.setattr(lease, "time", clock)
    folder = str(tmp_path)
    with lease.held(folder) as first:
        with pytest.raises(InputError, match="still going"), lease.held(folder):
            pass
        first.check()
        left_by_a_kill = (tmp_path / "lease.json").read_bytes()
    assert not list(tmp_path.iterdir())
    clock.sleep = time.sleep
    (tmp_path / "lease.json").write_bytes(left_by_a_kill)
    with lease.held(folder) as second:
        second.check()
        with pytest.raises(lease.ReplacedError):
            first.check()
