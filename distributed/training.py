"""A training run from start to end: train on Ray, record in MLflow, and register the best checkpoint."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from photo2strokes.distributed import job
from photo2strokes.distributed.progress import Progress
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.distributed.runtime import signals
from photo2strokes.distributed.runtime.assignment import Message, Ready
from photo2strokes.model.training.report import LIKENESS, SCORE_ERROR, Report
from photo2strokes.model.training.settings import Settings

COMMAND = "train"


@dataclass(frozen=True)
class Outcome:
    run_id: str
    model_uri: str
    steps: int
    samples_per_second: float | None
    score: float
    champion: bool
    likeness: float | None
    """To the data set's sketches, of the registered model."""
    starting_likeness: float | None
    """The same of the model given as `init`."""

    def nearness_to_the_hand(self) -> str:
        """Returns a line for the user, or nothing if there is nothing to compare."""
        if self.likeness is None or self.starting_likeness is None:
            return ""
        change = f"from {self.starting_likeness:.0%} to {self.likeness:.0%}"
        return f"The likeness of its lines to the data set's sketches went {change}.\n"


def start(settings: Settings) -> Outcome:
    with job.started(COMMAND, settings) as started:
        return _run(started)


def resume(run_id: str, given: Mapping[str, Any]) -> Outcome:
    """Resumes from the run's last checkpoint, with the run's own settings."""
    from photo2strokes.distributed.tracking.tracked_run import TrackedRun

    with job.resumed(COMMAND, *TrackedRun.open(run_id, COMMAND), given) as resumed:
        resumed.assignment.folder.rescore(resumed.assignment.manifest)
        return _run(resumed)


def check(settings: Settings) -> Ready:
    """Starts the workers, lets each check its node, and trains nothing."""
    with job.only_checking(settings) as assignment:
        from photo2strokes.distributed.runtime import launch

        messages: list[Message] = []
        launch.fit(assignment, messages.append)
    return next(message for message in messages if isinstance(message, Ready))


def _run(current: job.Job) -> Outcome:
    from photo2strokes.distributed.tracking import mlflow_store, registry

    run, assignment = current.run, current.assignment
    if not assignment.folder.is_trained():
        _train(current)
    last = assignment.folder.latest()
    if not (last and last.position.is_end):
        raise KeyboardInterrupt
    assignment.lease.check()
    run.catch_up(assignment.folder)

    likenesses = _likenesses(assignment.folder, assignment.settings.init is not None)

    def deliver() -> Outcome:
        run.flush()
        model = registry.publish(run, assignment.folder, assignment.settings.name, assignment.manifest, current.package)
        speed = run.last_value("samples_per_second")
        return Outcome(run.id, model.uri, last.position.step, speed, model.score, model.is_champion, *likenesses)

    return mlflow_store.with_retries(deliver)


def _likenesses(folder: RunFolder, starts_from_a_model: bool) -> tuple[float | None, float | None]:
    """Returns the likeness at the best checkpoint and at the start, where this version of the score measured it."""
    scored = {report.step: report.metrics for report in folder.reports(with_drawings=False) if report.score is not None}
    by_step = {step: metrics[LIKENESS] for step, metrics in scored.items() if SCORE_ERROR in metrics}
    best = folder.best()
    return by_step.get(best.position.step) if best else None, by_step.get(min(scored)) if starts_from_a_model else None


def _train(current: job.Job) -> None:
    from photo2strokes.distributed.runtime import launch
    from photo2strokes.distributed.tracking import tracked_run

    with closing(Progress()) as progress:

        def on_message(message: Message) -> None:
            if isinstance(message, Report):
                current.run.log(message)
            elif isinstance(message, Ready):  # lost workers may have saved reports that they never sent
                current.run.catch_up(current.assignment.folder)
            progress.show(message)

        with (
            tracked_run.sending_periodically(current.run.flush),
            signals.saving_on_signal(current.assignment.mailbox.stop_all.remote, lambda: progress.has_workers),
        ):
            launch.fit(current.assignment, on_message)
