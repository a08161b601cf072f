import contextlib
import io
import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from photo2strokes.common import retry
from photo2strokes.data_shards import raster
from photo2strokes.data_shards.loading.stream import TrainingStream, WorkerBatch
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.model.builtin import BUILTIN_FOLDERS
from photo2strokes.model.drawing import Model
from photo2strokes.model.model_config import ModelConfig
from photo2strokes.model.objective import Objective, Weights, terms_of
from photo2strokes.model.recipes import RECIPES
from photo2strokes.model.training import loop
from photo2strokes.model.training.settings import Settings
from photo2strokes.model.training.step import Stepper

SPATIAL_FOLDER = BUILTIN_FOLDERS["builtin-spatial"]
ROOT = Path(__file__).resolve().parents[2]
SHARED_DATA = Path(os.environ.get("PUBLIC_DATA", ROOT.parent / "shared" / "data"))
CPU = torch.device("cpu")
WEIGHTS = Weights(alpha=0.3, lambda_=2.0, gamma=0.7)

public_data = pytest.mark.public_data


class Recorder(loop.Observer):
    def __init__(self, folder=None, stop_after=None):
        self.reports, self.checkpoints, self.folder = [], {}, folder
        self.steps_taken, self.stop_after = 0, stop_after

    def report(self, report):
        self.reports.append(report)

    def checkpoint(self, report, save):
        self.reports.append(report)
        if self.folder:
            self.checkpoints[report.step] = f"{self.folder}/{report.step}"
            save(self.checkpoints[report.step])

    def wants_a_stop(self):
        self.steps_taken += 1
        return self.steps_taken == self.stop_after


def train_locally(manifest, device=CPU, folder=None, resume_from=None, init_from=None, stop_after=None, **settings):
    recorder = Recorder(folder, stop_after)
    recipe = ModelConfig.read(start).recipe if (start := init_from or resume_from) else "paper"
    resolved = Settings(**{"recipe": recipe, "size": "tiny", "batch": 3, "validations": 1} | settings).resolved(
        device.type
    )
    return loop.train(resolved, manifest, device, recorder, resume_from=resume_from, init_from=init_from), recorder


def new_networks(device=CPU, size="tiny", recipe="paper"):
    config = ModelConfig.untrained(recipe, size, Preprocessing())
    return Model.untrained(config, seed=0).nets.to(device)


def objective_of(recipe, weights=WEIGHTS, has_photos=True):
    return Objective(terms_of(RECIPES[recipe], has_photos=has_photos), weights)


def new_stepper(share, device=CPU, fast="off", recipe="paper"):
    objective = objective_of(recipe)
    return Stepper(new_networks(device, recipe=recipe), objective, share, seed=0, fast=fast)


def batch_of(manifest, count, step=0, device=CPU, recipe="paper"):
    family, needs = RECIPES[recipe].family, objective_of(recipe).needs
    side, maker = family.presets["tiny"].size.image, family.batch_maker()
    batch = TrainingStream(manifest, WorkerBatch(count), 0, side, needs, batch_maker=maker).batch(step)
    return {name: torch.from_numpy(array).to(device) for name, array in batch.items()}


def changed_networks(model, first):
    return {
        name
        for name, network in model.nets.named_children()
        if not all(
            torch.equal(a.cpu(), b)
            for a, b in zip(network.parameters(), getattr(first, name).parameters(), strict=True)
        )
    }


def flat(tensors):
    return torch.cat([tensor.detach().flatten().cpu() for tensor in tensors])


def relative_error(ours, expected):
    return float((ours - expected).norm() / expected.norm())


def command(*arguments):
    """Runs the command line in this process."""
    from photo2strokes.jobs.cli import main

    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as stopped:
        main([str(argument) for argument in arguments])
    retry.cancelled.clear()  # a real command's process would have ended
    facts = json.loads(out.getvalue()) if "--json" in arguments and out.getvalue() else None
    return SimpleNamespace(status=stopped.value.code, out=out.getvalue(), err=err.getvalue(), facts=facts)


def unmarked(svg_file):
    """The text of an SVG that a command wrote, without the comment that marks it as ours."""
    text, mark, _ = Path(svg_file).read_text().rpartition("<!-- photo2strokes:")
    assert mark
    return text


def ink_distance(one, other):
    """The mean distance between two drawings' ink, in pixels, when each is fitted into 128."""
    ours, theirs = (raster.ink(sketch.fitted(0.07).strokes, 128, 0.008) > 60 for sketch in (one, other))
    return (raster.distance_to(ours)[theirs].mean() + raster.distance_to(theirs)[ours].mean()) / 2


def given_to(*arguments):
    from photo2strokes.jobs import cli
    from photo2strokes.jobs.common import run_options

    return Settings.parse(run_options.given(cli.parser().parse_args(list(map(str, arguments)))))


def assert_refused(result, *words):
    """One line that names the cause, and no result."""
    assert result.status == 2, result.err
    assert result.out == ""
    assert result.err.count("\n") == 1, result.err
    for word in words:
        assert str(word) in result.err
