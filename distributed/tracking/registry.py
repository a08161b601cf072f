"""Registers a trained model as an MLflow pyfunc, and decides whether it becomes the champion."""

import math
import sys
import tempfile
import warnings
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from photo2strokes.common.errors import InputError, is_full_disk, without_secrets
from photo2strokes.common.home import demo_data
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.distributed.tracking.mlflow_store import ignoring_already_exists, mlflow
from photo2strokes.distributed.tracking.model_source import model_folder
from photo2strokes.distributed.tracking.tracked_run import TrackedRun
from photo2strokes.model.drawing import Model
from photo2strokes.model.training.report import SCORE_VERSION, format_score
from photo2strokes.model.training.validation import Tries, Validator, gain

CHAMPION = "champion"
MIN_FIDELITY_RATIO = 0.5  # a new champion needs at least this fraction of the old one's fidelity
# The packages that drawing needs. photo2strokes itself is bundled with the model, and never installed from an index.
REQUIREMENTS = (
    *("fsspec", "loky", "mlflow", "numpy", "opencv-python-headless", "pillow", "pillow-heif"),
    *("platformdirs", "psutil", "safetensors", "scikit-image", "scipy", "torch", "transformers"),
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
    """Registers the checkpoint, and makes it champion if it is better. It is idempotent: a run gets one version.

    `package` is a copy of the source that trained the model.
    """
    client, model = run.client, Model.load(checkpoint)
    validator = Validator.of(model, manifest)
    score = validator.value_of(model)
    with ignoring_already_exists():
        client.create_registered_model(name)
    if earlier := client.search_model_versions(f"name = '{name}' AND run_id = '{run.id}'"):
        number = earlier[0].version
    else:
        source = _log_pyfunc(run, model, package)
        tags = {"validation_score": score, "score_version": SCORE_VERSION, "data_hash": manifest.hash}
        number = client.create_model_version(name, source.model_uri, run.id, tags, model_id=source.model_id).version
    reason = None
    if str(client.get_registered_model(name).aliases.get(CHAMPION, number)) != str(number):
        reason = _demo_objection(run, name, manifest) or _why_the_champion_stays(run, model, name, validator)
    if reason:
        print(without_secrets(f"The champion stays, as {reason}."), file=sys.stderr)
    else:
        client.set_registered_model_alias(name, CHAMPION, number)
    return Registered(f"models:/{name}/{number}", score, not reason)


def _demo_objection(run: TrackedRun, name: str, manifest: Manifest) -> str | None:
    """Returns an objection if a demo-set run, as after a forgotten --data, would displace a model of other data."""
    is_demo = Path(manifest.url).parent == demo_data().parent
    if is_demo and run.client.get_model_version_by_alias(name, CHAMPION).tags.get("data_hash") != manifest.hash:
        return "this run used the demo set"
    return None


def _why_the_champion_stays(run: TrackedRun, model: Model, name: str, validator: Validator) -> str | None:
    """Returns why the champion stays, or None if `model` wins. Both are scored on this run's validation split."""
    try:
        with model_folder(f"models:/{name}@{CHAMPION}") as folder:
            champion = Model.load(folder)
    except InputError as error:
        if is_full_disk(error):
            raise
        run.client.list_artifacts(run.id)  # raises if MLflow is unreachable, so an outage is not taken for damage
        return f"it cannot be scored: {error}"
    if model.config.draws != champion.config.draws:
        return None if model.config.draws else "the new model cannot draw photos"
    if not validator.photos and champion.config.saw_photos:
        return "it learnt from photos, and this data set has none to compare on"
    return objection(validator, validator.tries(model, fresh=True), validator.tries(champion, fresh=True))


def objection(validator: Validator, tries: Tries, champion_tries: Tries) -> str | None:
    """Returns why a model with these validation drawings does not displace the champion, or None if it does."""
    new, old = validator.score(tries), validator.score(champion_tries)
    if new.fidelity < MIN_FIDELITY_RATIO * old.fidelity:
        fidelities = f"{format_score(old.fidelity)} against {format_score(new.fidelity)}"
        return f"its drawings lie clearly nearer the photos: a fidelity of {fidelities}"
    if gain(new.value, old.value) <= (spread := validator.spread_of_gain(tries, champion_tries)):
        scores = f"it scores {format_score(old.value)} and the new model {format_score(new.value)}"
        return f"{scores}, which is not above that by the spread of {math.expm1(spread):.0%}"
    return None


def _log_pyfunc(run: TrackedRun, model: Model, package: Path) -> "mlflow.models.model.ModelInfo":
    types, style = mlflow.types, model.nets.DEFAULT_STYLE
    signature = mlflow.models.ModelSignature(
        inputs=types.Schema([types.ColSpec("binary", "image"), types.ColSpec("binary", "mask", required=False)]),
        outputs=types.Schema([types.ColSpec("string", name) for name in ("svg", "strokes", "error")]),
        params=types.ParamSchema(
            [
                types.ParamSpec("seed", "long", 0),
                types.ParamSpec("detail", "double", style.detail),
                types.ParamSpec("tries", "long", style.tries),
                types.ParamSpec("temperature", "double", style.temperature),
                types.ParamSpec("mask", "string", ""),
                *(types.ParamSpec(name, "double", [], (-1,)) for name in ("box", "point")),
            ]
        ),
    )
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*input example")  # the signature is given; an example would be a photo
        model.save(f"{scratch}/model")
        experiment_id = run.client.get_run(run.id).info.experiment_id
        for leftover in run.client.search_logged_models([experiment_id], f"source_run_id = '{run.id}'"):
            run.client.delete_logged_model(leftover.model_id)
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
