"""The driver's checks before it starts any worker. Ray, MLflow and torch are imported only where needed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from photo2strokes.common import retry, storage
from photo2strokes.common.errors import InputError
from photo2strokes.common.home import local_runs
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.model.model_config import ModelConfig
from photo2strokes.model.recipes import DEFAULT_RECIPE, RECIPES
from photo2strokes.model.training.settings import Settings, flag

MAY_CHANGE_ON_RESUME = ("workers", "cores", "device", "fast", "cache", "data", "storage")
"""The data and the run's folder may move; the data's hash must not change."""


def check_places(settings: Settings) -> Manifest:
    retry.timeout()  # validates PHOTO2STROKES_PATIENCE
    manifest = Manifest.read(settings.data_url)
    shards.check_sizes(manifest)
    storage.check_writable(settings.storage_url)
    return manifest


def check_pairs(settings: Settings, manifest: Manifest) -> None:
    from photo2strokes.model.objective import terms_of

    terms = terms_of(RECIPES[settings.recipe or DEFAULT_RECIPE])
    if any("pairs" in term.needs for term in terms) and not manifest.count("train", "links"):
        raise InputError(
            f"--recipe {settings.recipe} learns from pairs, and {manifest.url} has none; pack with --pairs"
        )


def like_model(settings: Settings, folder: str) -> Settings:
    """Returns the settings with the size of the --init model, and its recipe unless another of its family is given."""
    config = ModelConfig.read(folder)
    recipe = settings.recipe if settings.recipe and RECIPES[settings.recipe].family is config.family else config.recipe
    for name, own in (("recipe", recipe), ("size", config.size_name)):
        if getattr(settings, name) not in (None, own):
            raise InputError(f"--init {settings.init} has {flag(name)} {own}, not {getattr(settings, name)}")
    return replace(settings, recipe=recipe, size=config.size_name)


def resumed_settings(run_id: str, saved: Mapping[str, Any], given: Mapping[str, Any]) -> Settings:
    before, settings = Settings.parse(saved).public(), Settings.parse({**saved, **given})
    for name, value in settings.public().items():
        if name not in MAY_CHANGE_ON_RESUME and value != before.get(name):
            raise InputError(f"--resume {run_id}: that run has {flag(name)} {before.get(name)}, not {value}")
    return settings


def check_results_are_shared(settings: Settings) -> None:
    """Raises if a multi-node run would keep its results on one node's disk. The workers test a user's own folder."""
    from photo2strokes.distributed.tracking import mlflow_store

    fixes = []
    if settings.storage_url == str(local_runs()):
        fixes.append("pass --storage s3://BUCKET/runs or a shared folder, or set PHOTO2STROKES_STORAGE")
    if mlflow_store.is_a_file():
        fixes.append("set MLFLOW_TRACKING_URI to an MLflow server")
    else:
        artifacts = mlflow_store.experiment(settings.name, settings.storage_url).artifact_location
        is_local = artifacts.startswith(("/", ".", "file:"))
        if is_local and not storage.local_path(artifacts).startswith(f"{settings.storage_url}/"):
            fixes.append(
                f"MLflow keeps the artifacts of {settings.name} in {artifacts}, so start it with "
                "--artifacts-destination s3://BUCKET/mlflow and pass a new --name"
            )
    if fixes:
        raise InputError(f"this cluster has several nodes, and results would land on one's disk: {'; '.join(fixes)}")
