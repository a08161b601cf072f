"""Sets up what `train` and `sweep` both need: checked inputs, a cluster, a leased run folder and an MLflow run.

Ray, MLflow and torch are imported only after the quick checks, so that a mistake is reported at once.
"""

import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from photo2strokes.common import storage, threads
from photo2strokes.common.errors import InputError, UnresumableError
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.distributed import preflight
from photo2strokes.distributed.runs import lease, settings_file
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.distributed.runtime import capacity, cluster, source_code
from photo2strokes.distributed.runtime.assignment import Assignment
from photo2strokes.distributed.runtime.capacity import NodeGroup, Plan
from photo2strokes.distributed.tracking.model_source import model_folder
from photo2strokes.model import model_config
from photo2strokes.model.training.settings import ResolvedSettings, Settings

if TYPE_CHECKING:
    from photo2strokes.distributed.tracking.tracked_run import TrackedRun

HARDWARE = ("workers", "cores", "device")
SETTINGS_FILE = "settings.yaml"


@dataclass(frozen=True)
class Job:
    assignment: Assignment
    run: "TrackedRun"
    package: Path
    """The copy of the source that the workers were sent."""
    trials_at_once: int


@contextmanager
def started(
    command: str,
    settings: Settings,
    parameters: Callable[[ResolvedSettings], dict[str, Any]] = ResolvedSettings.public,
    trials_at_once: int | None = None,
) -> Iterator[Job]:
    """Starts a new run. `parameters` maps the resolved settings to the parameters that MLflow records."""
    with _prepared(settings, trials_at_once) as (connected, plan, manifest, init):
        from photo2strokes.distributed.tracking.tracked_run import COMMAND, TrackedRun

        values = parameters(plan.settings)
        run = TrackedRun.create(settings.name, values, manifest.hash, {COMMAND: command, "code": connected.code})
        folder = storage.join(plan.settings.storage, run.id)
        with lease.held(folder) as held, _tracking_status(run, command, values):
            if init:  # copy the model to where every worker can read it
                for file in (model_config.WEIGHTS_FILE, model_config.FORMAT.file):
                    storage.write(storage.join(folder, "init", file), storage.read(storage.join(init, file)))
            storage.write(storage.join(folder, SETTINGS_FILE), settings_file.text(values))
            _check_artifacts(partial(run.log_file, SETTINGS_FILE, settings_file.text(values)))
            yield Job(_assignment(connected, plan, manifest, held), run, connected.package, plan.trials_at_once)


@contextmanager
def resumed(
    command: str,
    run: "TrackedRun",
    saved: Mapping[str, Any],
    data_hash: str,
    given: Mapping[str, Any],
    trials_at_once: int | None = None,
) -> Iterator[Job]:
    settings = preflight.resumed_settings(run.id, saved, given)
    manifest, folder = preflight.check_places(settings), storage.join(settings.storage_url, run.id)
    if manifest.hash != data_hash:
        raise InputError(f"--resume {run.id}: {manifest.url} is not the data set that the run began with")
    if not storage.exists(storage.join(folder, SETTINGS_FILE)):
        raise InputError(f"--resume {run.id}: {folder} is not that run's folder; --storage names where it is now")

    def plan_on(nodes: list[NodeGroup]) -> Plan:
        """Plans the run's earlier workers and cores if they fit this cluster, or else the cluster's defaults."""
        try:
            return capacity.plan(settings, nodes, trials_at_once)
        except InputError:
            not_given: dict[str, Any] = {name: None for name in ("workers", "cores") if name not in given}
            return capacity.plan(replace(settings, **not_given), nodes, trials_at_once)

    with (
        lease.held(folder) as held,
        _connected(settings, plan_on) as (connected, plan),
        _tracking_status(run, command, {name: plan.settings.public()[name] for name in (*HARDWARE, "batch")}),
    ):
        run.note_places({"data": manifest.url, "storage": plan.settings.storage})
        yield Job(_assignment(connected, plan, manifest, held), run, connected.package, plan.trials_at_once)


@contextmanager
def only_checking(settings: Settings) -> Iterator[Assignment]:
    """Yields an assignment for `--check`. It creates no MLflow run, and removes its temporary folder afterwards."""
    with _prepared(settings, None) as (connected, plan, manifest, _):
        from photo2strokes.distributed.tracking import mlflow_store

        location = mlflow_store.experiment(settings.name, plan.settings.storage).artifact_location
        _check_artifacts(lambda: mlflow_store.mlflow.artifacts.list_artifacts(f"{location}/models"))
        folder = storage.join(plan.settings.storage, f".check-{uuid.uuid4().hex}")
        try:
            with lease.held(folder) as held:
                yield replace(_assignment(connected, plan, manifest, held), only_check=True)
        finally:
            threads.best_effort(partial(storage.remove_folder, folder))


@contextmanager
def _prepared(
    settings: Settings, trials_at_once: int | None
) -> Iterator[tuple[cluster.Cluster, Plan, Manifest, str | None]]:
    manifest = preflight.check_places(settings)
    with ExitStack() as stack:
        init = stack.enter_context(model_folder(settings.init)) if settings.init else None
        settings = preflight.like_model(settings, init) if init else settings
        preflight.check_pairs(settings, manifest)
        plan_on = partial(capacity.plan, settings, trials_at_once=trials_at_once)
        yield *stack.enter_context(_connected(settings, plan_on)), manifest, init


@contextmanager
def _connected(
    settings: Settings, plan_on: Callable[[list[NodeGroup]], Plan]
) -> Iterator[tuple[cluster.Cluster, Plan]]:
    if not cluster.address():
        plan_on([cluster.this_machine()])  # fails early, before Ray is started
    with cluster.connect() as connected:
        from photo2strokes.distributed.tracking import mlflow_store

        may_grow = cluster.address() and settings.workers and settings.workers.minimum < settings.workers.maximum
        if may_grow or sum(group.count for group in connected.nodes) > 1:
            preflight.check_results_are_shared(settings)
        plan = plan_on(connected.nodes)
        mlflow_store.check_registry(mlflow_store.experiment(settings.name, plan.settings.storage).experiment_id)
        yield connected, plan


def _check_artifacts(attempt: Callable[[], object]) -> None:
    from photo2strokes.distributed.tracking import mlflow_store

    with mlflow_store.as_input_error("MLflow's artifact store", Exception):
        attempt()


def _assignment(connected: cluster.Cluster, plan: Plan, manifest: Manifest, held: lease.Lease) -> Assignment:
    from photo2strokes.distributed.runtime.mailbox import open_mailbox
    from photo2strokes.distributed.tracking import mlflow_store

    return Assignment(
        plan.settings,
        manifest,
        RunFolder(held.folder),
        held,
        storage.join(held.folder, "init") if plan.settings.init else None,
        connected.code,
        source_code.torch_release(),
        mlflow_store.server(),
        connected.rendezvous_folder,
        open_mailbox(),
    )


@contextmanager
def _tracking_status(run: "TrackedRun", command: str, shown: Mapping[str, Any]) -> Iterator[None]:
    from photo2strokes.distributed.tracking import mlflow_store

    def close(status: str) -> None:
        run.set_status(status)
        run.flush()

    described = ", ".join(f"{name} {value}" for name, value in shown.items())
    print(f"Run {run.id}: {described}\nWaiting for the workers to start.", file=sys.stderr, flush=True)
    try:
        mlflow_store.with_retries(partial(run.set_status, "RUNNING"))
        yield
        mlflow_store.with_retries(partial(run.set_status, "FINISHED"))
    except lease.ReplacedError:
        raise
    except BaseException as error:
        if not isinstance(error, UnresumableError):
            print(f"To resume: photo2strokes {command} --resume {run.id}", file=sys.stderr, flush=True)
        threads.best_effort(partial(close, "FAILED" if isinstance(error, Exception) else "KILLED"))
        raise
