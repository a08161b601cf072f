"""Holds training at a chosen step, so that a test's fault or signal cannot race with the run's end."""

import os
from pathlib import Path

VARIABLE = "TEST_GATE"
# Python imports this in every process that has the gate's folder on its path.
SITECUSTOMIZE = f"""
import os, pathlib, time, wrapt
folder, steps_done = pathlib.Path(os.environ["{VARIABLE}"]), [0]

@wrapt.patch_function_wrapper("photo2strokes.model.training.step?", "Stepper.step")
def count(step, _, arguments, options):
    steps_done[0] = arguments[1] + 1
    return step(*arguments, **options)

@wrapt.patch_function_wrapper("photo2strokes.distributed.runtime.worker?", "_DriverObserver.wants_a_stop")
def hold(wants_a_stop, *_):
    while not wants_a_stop() and (folder / f"hold-{{steps_done[0]}}").exists():
        (folder / f"held-{{steps_done[0]}}").touch()
        time.sleep(0.05)
    return wants_a_stop()
"""


class Gate:
    """Rank 0 waits after a held step until it is released or asked to stop. The other workers wait for rank 0."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        (self.folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
        path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        self.environment = {VARIABLE: str(folder), "PYTHONPATH": path}

    def hold_at(self, *steps):
        for step in steps:
            (self.folder / f"hold-{step}").touch()

    def wait(self, run, step):
        run.wait_for((self.folder / f"held-{step}").exists)

    def release(self, step):
        for name in ("hold", "held"):
            (self.folder / f"{name}-{step}").unlink(missing_ok=True)
