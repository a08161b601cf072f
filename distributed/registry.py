"""Registers a trained model as an MLflow pyfunc, and decides who is champion."""

import sys
import tempfile
import warnings
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from photo2strokes.data_shards.errors import InputError, without_secrets
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.distributed.home import demo_data
from photo2strokes.distributed.mlflow_store import mlflow, unless_it_exists
from photo2strokes.distributed.model_source import model_folder
from photo2strokes.distributed.run_folder import RunFolder
from photo2strokes.distributed.tracking import TrackedRun
from photo2strokes.model.drawing import Model
from photo2strokes.model.validation import SCORE_VERSION, Validator

CHAMPION = "champion"
# What drawing needs. The project itself travels inside the model, and is never asked of an index.
REQUIREMENTS = (
    *("fsspec", "loky", "mlflow", "numpy", "opencv-python-headless", "pillow", "pillow-heif"),
    *("platformdirs", "psutil", "safetensors", "torch"),
)


@dataclass(frozen=True)
class Registered:
    uri: str
    score: float
    is_champion: bool


def publish(run: TrackedRun, folder: RunFolder, name: str, manifest: Manifest, package: Path) -> Registered:
    """Logs a run's best and last checkpoints, and registers the best."""
    best, last = folder.best(), folder.latest()
    assert best and last, "every run ends with a validation"
    run.log_checkpoint(best.url, "best")
    run.log_checkpoint(last.url, "last")
    return register(run, best.url, name, manifest, package)


def register(run: TrackedRun, checkpoint: str, name: str, manifest: Manifest, package: Path) -> Registered:
    """A run gets one version, however often this is cut short and called again.

    `package` is a copy of the source that trained the model.
    """
    client, model, validator = run.client, Model.load(checkpoint), Validator(manifest)
    score = validator.value_of(model)
    with unless_it_exists():
        client.create_registered_model(name)
    if earlier := client.search_model_versions(f"name = '{name}' AND run_id = '{run.id}'"):
        number = earlier[0].version
    else:
        source = _log_pyfunc(run, model, package)
        tags = {"validation_score": score, "score_version": SCORE_VERSION, "data_hash": manifest.hash}
        number = client.create_model_version(name, source.model_uri, run.id, tags, model_id=source.model_id).version
    holder = str(client.get_registered_model(name).aliases.get(CHAMPION, number))
    wins = holder == str(number) or (
        _may_compete(run, name, manifest) and _beats_champion(run, model, score, name, validator)
    )
    if wins:
        client.set_registered_model_alias(name, CHAMPION, number)
    return Registered(f"models:/{name}/{number}", score, wins)


def _may_compete(run: TrackedRun, name: str, manifest: Manifest) -> bool:
    """Or a forgotten --data would let made-up furniture displace a model of real data."""
    if manifest.url != str(demo_data()):
        return True
    return bool(run.client.get_model_version_by_alias(name, CHAMPION).tags.get("data_hash") == manifest.hash)


def _beats_champion(run: TrackedRun, model: Model, score: float, name: str, validator: Validator) -> bool:
    """The champion is scored again on this run's validation split."""
    try:
        with model_folder(f"models:/{name}@{CHAMPION}") as folder:
            champion = Model.load(folder)
    except InputError as error:
        run.client.list_artifacts(run.id)  # fails if it is MLflow that is away, and not the champion that is damaged
        print(without_secrets(f"The champion stays, as it cannot be scored: {error}"), file=sys.stderr)
        return False
    if model.config.draws != champion.config.draws:
        return model.config.draws
    if not validator.photos and champion.config.saw_photos:
        return False  # a score without photos says nothing about drawing them
    return score > validator.value_of(champion)


def _log_pyfunc(run: TrackedRun, model: Model, package: Path) -> "mlflow.models.model.ModelInfo":
    types, style = mlflow.types, model.nets.USUAL_STYLE
    signature = mlflow.models.ModelSignature(
        inputs=types.Schema([types.ColSpec("binary", "image"), types.ColSpec("binary", "mask", required=False)]),
        outputs=types.Schema([types.ColSpec("string", "svg"), types.ColSpec("string", "strokes")]),
        params=types.ParamSchema(
            [
                types.ParamSpec("seed", "long", 0),
                types.ParamSpec("detail", "double", style.detail),
                types.ParamSpec("tries", "long", style.tries),
                types.ParamSpec("temperature", "double", style.temperature),
            ]
        ),
    )
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")  # the signature is given; an example would be a photo
        model.save(f"{scratch}/model")
        experiment_id = run.client.get_run(run.id).info.experiment_id
        for cut_short in run.client.search_logged_models([experiment_id], f"source_run_id = '{run.id}'"):
            run.client.delete_logged_model(cut_short.model_id)
        mlflow.set_experiment(experiment_id=experiment_id)
        info: mlflow.models.model.ModelInfo = mlflow.models.Model.log(
            artifact_path=None,
            name="model",
            run_id=run.id,
            flavor=mlflow.pyfunc,
            loader_module="photo2strokes.pyfunc",
            data_path=f"{scratch}/model",
            code_paths=[str(package)],
            signature=signature,
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS],
        )
    return info
