"""Runs the trials on Ray Tune: Optuna proposes them, and ASHA stops the weak ones early."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import optuna
import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler, TrialScheduler
from ray.tune.search.optuna import OptunaSearch

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError, OutageError, TrainingError, UnresumableError, without_secrets
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.distributed.runtime import signals
from photo2strokes.distributed.runtime.assignment import Assignment, Lost, Message, Ready
from photo2strokes.distributed.sweep.search import FEWEST_SPREAD, Search
from photo2strokes.distributed.sweep.trials import State, Trials
from photo2strokes.model.training.report import SCORE_ERROR, Report, format_score

FIRST_RUNG, REDUCTION_FACTOR = 25, 2  # the worse half stops at 25% of a run, and again at 50%


def run(assignment: Assignment, search: Search, trials: Trials, at_once: int) -> None:
    """Runs the remaining trials. It stops early on a signal, or on an error that every trial would hit."""
    os.environ.update(TUNE_DISABLE_SIGINT_HANDLER="1", TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1", RAY_AIR_NEW_OUTPUT="0")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    scheduler = _Scheduler(assignment, trials)
    searcher = _Searcher(assignment, search, trials, scheduler.pruned)
    if not (left := search.trials - len(trials.all()) + len(trials.unfinished())):
        return
    # A trial's own process only waits for its workers. If it held a core, a small cluster would deadlock.
    on_driver_node = {f"node:{ray.util.get_node_ip_address()}": 0.001}
    with (
        tempfile.TemporaryDirectory() as scratch,
        signals.saving_on_signal(searcher.stop, lambda: bool(scheduler.training)),
    ):
        tune.Tuner(
            tune.with_resources(partial(_trial, assignment), tune.PlacementGroupFactory([on_driver_node])),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=scheduler,
                num_samples=left,
                max_concurrent_trials=at_once,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(name="sweep", storage_path=scratch, verbose=0),
        ).fit()
    if searcher.fault:
        raise searcher.fault


def _trial(shared: Assignment, config: dict[str, Any]) -> dict[str, Any]:
    """Runs one trial in its own process. Reports each validation to Tune, and returns the trial's error, if any."""
    from photo2strokes.distributed.runtime import launch

    def on_message(message: Message) -> None:
        if not isinstance(message, Report):
            tune.report({"score": 0.0, "news": message})  # Tune wants a score in every result
        elif message.score is not None:
            tune.report({"score": message.score, "progress": message.done, "step": message.step})

    folder = RunFolder(config["folder"])
    own = replace(shared, settings=config["trial"].settings(shared.settings), folder=folder)
    storage.expect(folder.url)
    while True:
        try:
            if not folder.is_trained():
                launch.fit(own, on_message)
            return {"score": 0.0, "fault": None}
        except launch.NoWorkersError as error:
            # The cluster may not have scaled up fully. Keep waiting while other trials hold its workers.
            if not ray.get(shared.mailbox.anyone_has_workers.remote()):
                return {"score": 0.0, "fault": OutageError(str(error))}
        except (InputError, OutageError, TrainingError) as error:
            return {"score": 0.0, "fault": error}
        except Exception as error:
            return {"score": 0.0, "fault": TrainingError(f"{type(error).__name__}: {error}")}


class _Scheduler(FIFOScheduler):
    """Asks a trial to stop when ASHA says so. Tune's own stop would kill it, and leave its cores reserved."""

    def __init__(self, assignment: Assignment, trials: Trials) -> None:
        FIFOScheduler.__init__(self)
        self.mailbox, self.trials, self.pruned, self.training = assignment.mailbox, trials, set[int](), set[str]()
        self.asha = ASHAScheduler("percent", "score", "max", 100, FIRST_RUNG, REDUCTION_FACTOR, stop_last_trials=False)
        earlier = (
            (report.moment, trial.number, report.done, report.score)
            for trial in trials.all()
            for report in trials.folder(trial.number).reports(with_drawings=False)
            if report.score is not None
            and SCORE_ERROR in report.metrics  # an older score has none, and does not compare
        )
        for _, number, done, score in sorted(earlier):  # replay in the original order, so ASHA decides the same
            self._ask_asha(number, done, score)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        ours = trial.config["trial"]
        if "progress" in result:
            _say(f"{ours}: step {result['step']}, score {format_score(result['score'])}")
            self._ask_asha(ours.number, result["progress"], result["score"])
        elif news := result.get("news"):
            _say(f"{ours}: {news}")
            if isinstance(news, Ready):
                self.training.add(trial.trial_id)
        if "fault" in result or isinstance(result.get("news"), Lost):
            self.training.discard(trial.trial_id)
        return TrialScheduler.CONTINUE

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        self.training.discard(trial.trial_id)

    def _ask_asha(self, number: int, done: float, score: float) -> None:
        no_controller: Any = None
        trial: Any = SimpleNamespace(trial_id=number)  # Tune's own id for it changes when a sweep is resumed
        self.asha.on_trial_add(no_controller, trial)
        if (
            self.asha.on_trial_result(no_controller, trial, {"percent": 100 * done, "score": score})
            == TrialScheduler.STOP
        ):
            self.pruned.add(number)
            self.mailbox.stop.remote(self.trials.folder(number).url)


class _Searcher(OptunaSearch):
    """Suggests unfinished trials first, then the remaining start-up trials, and then TPE's proposals."""

    def __init__(self, assignment: Assignment, search: Search, trials: Trials, pruned: set[int]) -> None:
        self.mailbox, self.lease, self.trials, self.pruned = assignment.mailbox, assignment.lease, trials, pruned
        self.waiting, self.numbers = trials.unfinished(), dict[str, int]()
        self.is_stopping = False
        self.fault: Exception | None = None
        opening = search.opening(assignment.settings)[len(trials.all()) :]
        # The same seed after a resume could propose the same trials again.
        seed = (assignment.settings.seed + 1000 * len(trials.all())) % 2**32
        super().__init__(
            {name: optuna.distributions.FloatDistribution(*ends, log=True) for name, ends in search.ranges.items()},
            "score",
            "max",
            points_to_evaluate=[trial.weights for trial in self.waiting] + opening,
            sampler=optuna.samplers.TPESampler(n_startup_trials=FEWEST_SPREAD, seed=seed),
        )
        for trial in trials.all():
            if (value := _objective_value(trial.state, trial.score)) is not None:
                self.add_evaluated_point(trial.weights, value)

    def stop(self) -> None:
        self.is_stopping = True
        self.mailbox.stop_all.remote()

    def suggest(self, trial_id: str) -> Any:
        if self.is_stopping:
            return self.FINISHED
        with self._stopping_on_faults():
            self.lease.check()
            weights = super().suggest(trial_id)
            assert weights
            trial = self.waiting.pop(0) if self.waiting else self.trials.add(weights)
            self.numbers[trial_id] = trial.number
            return {"trial": trial, "folder": self.trials.folder(trial.number).url}
        return self.FINISHED

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        number = self.numbers[trial_id]
        self.mailbox.free.remote(self.trials.folder(number).url)
        with self._stopping_on_faults():
            self._record(number, (result or {}).get("fault", TrainingError("the process that ran it died")))
        trial = self.trials.by_number[number]
        value = _objective_value(trial.state, trial.score)
        super().on_trial_complete(trial_id, {"score": value}, error=value is None)

    def save(self, checkpoint_path: str) -> None:
        """Saves nothing, as `Trials` already stores all the state."""

    def _record(self, number: int, fault: Exception | None) -> None:
        if isinstance(fault, InputError | OutageError):
            raise fault
        self.lease.check()
        if self.trials.folder(number).is_trained():
            trial = self.trials.end(number, "finished")
        elif fault:
            state: State = "diverged" if isinstance(fault, UnresumableError) else "failed"
            trial = self.trials.end(number, state, without_secrets(str(fault)))
        elif number in self.pruned:
            trial = self.trials.end(number, "stopped")
        else:  # interrupted by a signal, so it stays unfinished
            return
        _say(f"{trial} {trial.state}" + (f": {trial.error}" if trial.error else f" at step {trial.steps}."))

    @contextmanager
    def _stopping_on_faults(self) -> Iterator[None]:
        """Stops the sweep on an error that every trial would hit. Running trials save, so the sweep can be resumed."""
        try:
            yield
        except (InputError, OutageError) as fault:
            self.fault = self.fault or fault
            self.stop()


def _objective_value(state: State, score: float | None) -> float | None:
    """Returns the objective value for Optuna: 0 for a diverged trial, and None for one that failed or is unfinished."""
    return {"finished": score, "stopped": score, "diverged": 0.0}.get(state)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
