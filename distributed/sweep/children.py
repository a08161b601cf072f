"""Keeps an MLflow child run for each trial in sync with the trial's records in storage."""

import threading

from photo2strokes.distributed.runtime.assignment import Assignment
from photo2strokes.distributed.sweep.trials import Trial, Trials
from photo2strokes.distributed.tracking import mlflow_store
from photo2strokes.distributed.tracking.tracked_run import DATA_HASH, PARENT, TrackedRun

STATUS = {"finished": "FINISHED", "stopped": "KILLED", "unfinished": "KILLED", "diverged": "FAILED", "failed": "FAILED"}


class Children:
    """A sweep's child runs. Any call may fail while MLflow is unreachable, so all are idempotent."""

    def __init__(self, parent: TrackedRun, assignment: Assignment, trials: Trials) -> None:
        self.parent, self.assignment, self.trials = parent, assignment, trials
        self.runs: dict[int, TrackedRun] = {}
        self.closed: set[int] = set()
        self.lock = threading.Lock()

    def update(self, *, is_last: bool = False) -> None:
        with self.lock:
            for trial in self.trials.all():
                if trial.number not in self.closed:
                    run = self.run_of(trial)
                    run.catch_up(self.trials.folder(trial.number))
                    run.flush()
                    if is_last or trial.state != "unfinished":
                        self._close(run, trial)

    def run_of(self, trial: Trial) -> TrackedRun:
        if trial.number not in self.runs:
            client, tags = self.parent.client, {PARENT: self.parent.id, "trial": str(trial.number)}
            experiment_id = client.get_run(self.parent.id).info.experiment_id
            query = " AND ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())
            found = client.search_runs([experiment_id], query)
            child = found[0] if found else client.create_run(experiment_id, tags=tags, run_name=f"trial-{trial.number}")
            run = TrackedRun(client, child.info.run_id)
            if not child.data.params:
                values = trial.settings(self.assignment.settings).public() | {DATA_HASH: self.assignment.manifest.hash}
                mlflow_store.log_parameters(client, run.id, values)
            if trial.state == "unfinished":
                run.set_status("RUNNING")
            self.runs[trial.number] = run
        return self.runs[trial.number]

    def _close(self, run: TrackedRun, trial: Trial) -> None:
        run.client.set_tag(run.id, "outcome", trial.state)
        if trial.error:
            run.client.set_tag(run.id, "error", trial.error[:5000])
        if trial.score is not None:
            run.log_once("best_score", trial.score, trial.steps)
        if run.client.get_run(run.id).info.status != STATUS[trial.state]:
            run.set_status(STATUS[trial.state])
        self.closed.add(trial.number)
