import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from itertools import count, islice
from pathlib import Path

import psutil
import pytest

from photo2strokes.common.errors import HelperLostError, InputError, OutageError
from photo2strokes.common.processes import in_processes

ROOT = Path(__file__).parents[3]  # each helper process imports this file, and the tests' own helpers would load torch


def with_process(item):
    return item, os.getpid()


def refuse_in_a_helper(parent):
    if os.getpid() != parent:
        raise InputError("a.png: no")


def die_in_a_helper(parent):
    if os.getpid() != parent:
        os.kill(os.getpid(), signal.SIGKILL)


def test_helpers_join_in_the_order_is_kept_and_none_is_left():
    results, workers = in_processes(with_process, count(), 2), set()
    for expected, (item, worker) in enumerate(results):
        assert item == expected
        if len(workers := workers | {worker}) == 2:
            break
    assert [item for item, _ in islice(results, 50)] == list(range(expected + 1, expected + 51))
    results.close()
    assert [worker for worker in workers if psutil.pid_exists(worker)] == [os.getpid()]


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [(refuse_in_a_helper, InputError, "a.png"), (die_in_a_helper, OutageError, "killed")],
)
def test_a_helpers_failure_is_raised(function, error, words):
    with pytest.raises(error, match=words):
        for _ in in_processes(function, iter(os.getpid, None), 2):
            pass


def die_after_a_large_result(parent):
    if os.getpid() != parent:
        threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGKILL]).start()
    return bytes(2**23)


def test_a_helper_that_is_killed_among_large_results_is_noticed_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(HelperLostError):
        deque(in_processes(die_after_a_large_result, iter(os.getpid, None), 2), 0)
    assert not list(tmp_path.iterdir())


def test_helpers_end_when_their_parent_is_killed():
    script = (
        "from tests.unit.common.test_processes import *\n"
        "for _, worker in in_processes(with_process, count(), 2):\n"
        "    if worker != os.getpid(): print(worker, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, **pipes) as parent:
        helper = int(parent.stdout.readline())
        parent.kill()
        parent.wait()
        assert helper != parent.pid
        assert parent.communicate(timeout=60)[0] == b""  # the helper holds this pipe open for as long as it lives
