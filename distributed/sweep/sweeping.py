"""A sweep from start to end: run the trials, record them in MLflow, and register the winner."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from photo2strokes.common import storage, threads
from photo2strokes.common.errors import InputError, UnresumableError
from photo2strokes.distributed import job
from photo2strokes.distributed.runs import lease, settings_file
from photo2strokes.distributed.sweep.search import Search
from photo2strokes.distributed.sweep.trials import Trial, Trials
from photo2strokes.model.training.settings import ResolvedSettings, Settings, flag

COMMAND = "sweep"
BEST_FILE, PLOT_FILE = "best.yaml", "scores.png"
CLUSTER_SETTINGS = (*job.HARDWARE, "storage", "cache")  # left out of best.yaml, so that it suits any cluster


@dataclass(frozen=True)
class Outcome:
    run_id: str
    trials: list[Trial]
    best: Trial
    model_uri: str
    champion: bool
    config: str
    plot: str


def start(search: Search, settings: Settings) -> Outcome:
    def parameters(resolved: ResolvedSettings) -> dict[str, Any]:
        return resolved.public() | search.resolved(resolved).public()

    with job.started(COMMAND, settings, parameters, search.at_once) as started:
        return _run(started, search.resolved(started.assignment.settings))


def resume(run_id: str, given: Mapping[str, Any]) -> Outcome:
    from photo2strokes.distributed.tracking.tracked_run import TrackedRun

    run, saved, data_hash = TrackedRun.open(run_id, COMMAND)
    (before, shared), (search, _) = Search.split(saved), Search.split({**saved, **given})
    for name in ("trials", *before.ranges, *search.ranges):
        if (old := before.public().get(name, saved.get(name))) != (new := search.public().get(name, given.get(name))):
            raise InputError(f"--resume {run_id}: that sweep has {flag(name)} {old}, not {new}")
    with job.resumed(COMMAND, run, shared, data_hash, Search.split(given)[1], search.at_once) as resumed:
        Trials(resumed.assignment.folder.url).rescore(resumed.assignment.manifest)
        return _run(resumed, search)


def _run(current: job.Job, search: Search) -> Outcome:
    from photo2strokes.distributed.sweep import plot, tuning
    from photo2strokes.distributed.sweep.children import Children
    from photo2strokes.distributed.tracking import mlflow_store, registry, tracked_run

    run, assignment, shared = current.run, current.assignment, current.assignment.settings
    trials = Trials(assignment.folder.url)
    children = Children(run, assignment, trials)
    try:
        with tracked_run.sending_periodically(children.update):
            tuning.run(assignment, search, trials, current.trials_at_once)
        if trials.unfinished() or len(trials.all()) < search.trials:
            raise KeyboardInterrupt
    except lease.ReplacedError:
        raise
    except BaseException:
        threads.best_effort(partial(children.update, is_last=True))
        raise
    assignment.lease.check()
    mlflow_store.with_retries(children.update)
    if not (winner := trials.winner()):
        raise UnresumableError(f"none of the {search.trials} trials gave a model. The first: {trials.all()[0].error}")
    for_train = {
        name: value for name, value in winner.settings(shared).public().items() if name not in CLUSTER_SETTINGS
    }
    files = {BEST_FILE: settings_file.text(for_train), PLOT_FILE: plot.scores_png(trials.all(), winner, search)}
    for name, content in files.items():
        storage.write(storage.join(assignment.folder.url, name), content)

    def deliver() -> registry.Registered:
        for name, content in files.items():
            run.log_file(name, content)
        for name, value in (winner.weights | {"score": winner.score or 0.0, "trial": winner.number}).items():
            run.log_once(f"best/{name}", value, 0)
        folder = trials.folder(winner.number)
        return registry.publish(children.run_of(winner), folder, shared.name, assignment.manifest, current.package)

    model = mlflow_store.with_retries(deliver)
    config, picture = (storage.join(assignment.folder.url, name) for name in files)
    return Outcome(run.id, trials.all(), winner, model.uri, model.is_champion, config, picture)
