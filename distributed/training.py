"""A training run from start to end: check the inputs, train on Ray, record and register in MLflow.

Ray, MLflow and torch are imported only after the quick checks, so that a mistake is reported at once.
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from photo2strokes.data_shards import storage
from photo2strokes.data_shards.errors import InputError, TrainingError
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.distributed import cluster
from photo2strokes.distributed.home import default_storage
from photo2strokes.distributed.model_source import model_folder
from photo2strokes.model import model_config
from photo2strokes.model.model_config import ModelConfig
from photo2strokes.model.settings import Settings, flag

if TYPE_CHECKING:
    from photo2strokes.distributed.tracking import TrackedRun

MAY_CHANGE_ON_RESUME = ("workers", "cores", "device", "fast", "data")  # the data may move; its hash must not change


@dataclass(frozen=True)
class Outcome:
    run_id: str
    model_uri: str
    steps: int
    samples_per_second: float | None
    score: float
    champion: bool


def start(settings: Settings) -> Outcome:
    assert settings.data
    place = settings.storage or default_storage()
    settings = replace(settings, data=storage.absolute(settings.data), storage=storage.absolute(place))
    manifest = _check_places(settings)
    with ExitStack() as stack:
        init = stack.enter_context(model_folder(settings.init)) if settings.init else None
        settings = _like_model(settings, init) if init else settings
        _check_pairs(settings, manifest)
        ray = stack.enter_context(cluster.connect(settings))
        from photo2strokes.distributed.tracking import TrackedRun

        run = TrackedRun.create(ray.plan.settings, manifest, ray.code)
        if init and (shared := _init_folder(settings, run.id)):  # where every worker can read it
            for file in (model_config.WEIGHTS_FILE, model_config.FORMAT.file):
                storage.write(storage.join(shared, file), storage.read(storage.join(init, file)))
        return _train(ray, manifest, run)


def resume(run_id: str, given: Mapping[str, Any]) -> Outcome:
    """Goes on from the run's last checkpoint, with the run's own settings."""
    from photo2strokes.distributed.tracking import TrackedRun

    run, saved, data_hash = TrackedRun.open(run_id)
    places = {name: storage.absolute(given[name]) for name in ("data", "storage") if name in given}
    settings = Settings.parse({**saved.public(), **given, **places})
    for name, value in settings.public().items():
        if name not in MAY_CHANGE_ON_RESUME and value != saved.public().get(name):
            raise InputError(f"--resume {run_id}: that run has {flag(name)} {saved.public().get(name)}, not {value}")
    manifest = _check_places(settings)
    if manifest.hash != data_hash:
        raise InputError(f"--resume {run_id}: {manifest.url} is not the data set that the run began with")
    with cluster.connect(settings) as ray:
        return _train(ray, manifest, run)


def _check_places(settings: Settings) -> Manifest:
    assert settings.data and settings.storage
    manifest = Manifest.read(settings.data)
    storage.check_writable(settings.storage)
    return manifest


def _check_pairs(settings: Settings, manifest: Manifest) -> None:
    from photo2strokes.model.recipes import RECIPES

    if settings.recipe and RECIPES[settings.recipe].needs_pairs and not manifest.count("train", "links"):
        raise InputError(
            f"--recipe {settings.recipe} learns from pairs, and {manifest.url} has none; pack with --pairs"
        )


def _like_model(settings: Settings, folder: str) -> Settings:
    config = ModelConfig.read(folder)
    for name, own in (("recipe", config.recipe), ("size", config.size_name)):
        if getattr(settings, name) not in (None, own):
            raise InputError(f"--init {settings.init} has {flag(name)} {own}, not {getattr(settings, name)}")
    return replace(settings, recipe=config.recipe, size=config.size_name)


def _init_folder(settings: Settings, run_id: str) -> str | None:
    return storage.join(settings.storage, run_id, "init") if settings.init and settings.storage else None


def _train(ray: cluster.Cluster, manifest: Manifest, run: "TrackedRun") -> Outcome:
    from photo2strokes.distributed import launch, mlflow_store, registry
    from photo2strokes.distributed.progress import Progress
    from photo2strokes.model.loop import Report

    settings = ray.plan.settings
    described = ", ".join(f"{name} {value}" for name, value in settings.public().items())
    print(f"Run {run.id}: {described}\nWaiting for the workers to start.", file=sys.stderr, flush=True)
    with _status_of(run):
        with closing(Progress()) as progress:

            def on_report(report: Report) -> None:
                progress.show(report)
                run.log(report)

            checkpoints = launch.fit(ray, manifest, run.id, _init_folder(settings, run.id), on_report)
        with (
            mlflow_store.blame("MLflow"),
            checkpoints.best.as_directory() as best,
            checkpoints.last.as_directory() as last,
        ):
            run.flush()
            run.log_checkpoint(best, "best")
            run.log_checkpoint(last, "last")
            model = registry.register(run, best, settings.name, manifest, ray.package)
    speed = run.last_value("samples_per_second")
    return Outcome(run.id, model.uri, checkpoints.steps, speed, model.score, model.is_champion)


@contextmanager
def _status_of(run: "TrackedRun") -> Iterator[None]:
    run.set_status("RUNNING")
    try:
        yield
    except BaseException as error:
        with suppress(Exception):  # MLflow may be what failed, and the first error is the one to report
            run.set_status("FAILED" if isinstance(error, Exception) else "KILLED")
        if not isinstance(error, TrainingError):  # which would only come again
            print(f"To go on from the last checkpoint: photo2strokes train --resume {run.id}", file=sys.stderr)
        raise
    run.set_status("FINISHED")
