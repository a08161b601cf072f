"""The run and the sweep that each release left unfinished resume on Ray."""

import pytest

from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.distributed.sweep.trials import Trials
from photo2strokes.distributed.tracking.mlflow_store import mlflow
from tests.support.runs import photo2strokes

pytestmark = pytest.mark.slow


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
    rescored = vars(first) | {"score": trials.folder(1).best().position.score}
    assert (kept, resumed["weights"], resumed["steps"]) == (rescored, second.weights, 50) and kept != vars(first)
    assert run.err.count("Training from") == 1 and f"Training from step {reached} " in run.err
