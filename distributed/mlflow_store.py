"""Which MLflow store to use. Import MLflow through this module, which first turns its telemetry off."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")

import mlflow
from mlflow.exceptions import MlflowException

from photo2strokes import __version__
from photo2strokes.data_shards.errors import InputError
from photo2strokes.distributed.home import home, local_store

__all__ = ["activate", "blame", "mlflow", "new_run", "tracking_uri"]


def tracking_uri() -> str:
    """The user's, or else a SQLite file in our home folder."""
    return mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else f"sqlite:///{local_store()}"


def activate() -> mlflow.MlflowClient:
    """Makes that store the process's own, as logging a model needs. Only commands do this."""
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    if not mlflow.is_tracking_uri_set():
        local_store().parent.mkdir(parents=True, exist_ok=True)
        mlflow.set_tracking_uri(tracking_uri())
    with blame("MLflow"):
        return mlflow.MlflowClient()


def new_run(experiment_name: str, parameters: dict[str, Any], tags: dict[str, str]) -> tuple[mlflow.MlflowClient, str]:
    client = activate()
    with blame("MLflow"):
        experiment = client.get_experiment_by_name(experiment_name)
        # A server has its own place for artifacts; a database would put them in the working directory.
        location = None if tracking_uri().startswith(("http", "databricks")) else str(home() / "artifacts")
        experiment_id = experiment.experiment_id if experiment else client.create_experiment(experiment_name, location)
        run_id = client.create_run(experiment_id, tags=tags | {"photo2strokes": __version__}).info.run_id
        client.log_batch(run_id, params=[mlflow.entities.Param(name, str(value)) for name, value in parameters.items()])
    return client, run_id


@contextmanager
def blame(subject: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        raise InputError(f"{subject}: {error.message}") from error
