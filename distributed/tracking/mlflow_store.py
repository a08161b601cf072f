"""Selects the MLflow store. Import MLflow through this module, which first turns its telemetry off."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")

import mlflow as mlflow
import sqlalchemy
from mlflow.exceptions import MlflowException

from photo2strokes import __version__
from photo2strokes.common import retry, storage
from photo2strokes.common.errors import InputError, is_full_disk
from photo2strokes.common.home import home, local_store

T = TypeVar("T")


def tracking_uri() -> str:
    """Returns the user's tracking URI, which may hold a password, or else that of a SQLite file in our home folder."""
    return mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else local_store_uri()


def local_store_uri() -> str:
    """Returns the local SQLite store's URI, with its path escaped as SQLAlchemy expects."""
    return sqlalchemy.URL.create("sqlite", database=str(local_store())).render_as_string()


def server() -> str | None:
    """Returns the tracking server's URL without credentials, or None if the store is not a server."""
    parts = urlsplit(tracking_uri())
    is_server = parts.scheme in ("http", "https")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}" if is_server else None


def is_a_file() -> bool:
    return tracking_uri().startswith("sqlite") or not (storage.is_remote(tracking_uri()) or _is_databricks())


def activate() -> mlflow.MlflowClient:
    """Sets the process-wide tracking URI, which logging a model needs, and returns a client. Only commands call it."""
    logging.getLogger("mlflow").setLevel(logging.CRITICAL)  # it logs a traceback for errors that it then raises
    if not mlflow.is_tracking_uri_set():
        local_store().parent.mkdir(parents=True, exist_ok=True)
        mlflow.set_tracking_uri(tracking_uri())
    with as_input_error("MLflow"):
        return mlflow.MlflowClient()


def experiment(name: str, run_storage: str | None = None) -> "mlflow.entities.Experiment":
    """Gets or creates the experiment. A database gets an artifact location, as its default is the working directory."""
    client, location = activate(), None
    if not (server() or _is_databricks()):
        location = storage.join(run_storage if run_storage and not is_a_file() else str(home()), "artifacts")
        location = location if storage.is_remote(location) else Path(location).as_uri()  # MLflow unescapes a path too
    with as_input_error("MLflow"):
        if not client.get_experiment_by_name(name):
            with ignoring_already_exists():
                client.create_experiment(name, location)
        found: mlflow.entities.Experiment | None = client.get_experiment_by_name(name)
    assert found
    return found


def check_registry(experiment_id: str) -> None:
    """Checks that the store can log and register a model. A run would otherwise find out only at its end."""
    client = activate()
    with as_input_error("MLflow"):
        try:
            client.search_logged_models([experiment_id], max_results=1)
            client.search_registered_models(max_results=1)
        except MlflowException as error:
            if error.error_code not in ("ENDPOINT_NOT_FOUND", "NOT_IMPLEMENTED"):
                raise
            raise InputError(
                f"MLflow at {server()} cannot register this run's model: the server must be version 3 or later, "
                "with a model registry"
            ) from error


def new_run(experiment_name: str, parameters: dict[str, Any], tags: dict[str, str]) -> tuple[mlflow.MlflowClient, str]:
    client, experiment_id = activate(), experiment(experiment_name).experiment_id
    with as_input_error("MLflow"):
        run_id = client.create_run(experiment_id, tags=tags | {"photo2strokes": __version__}).info.run_id
        log_parameters(client, run_id, parameters)
    return client, run_id


def log_parameters(client: mlflow.MlflowClient, run_id: str, parameters: dict[str, Any]) -> None:
    client.log_batch(run_id, params=[mlflow.entities.Param(name, str(value)) for name, value in parameters.items()])


def with_retries(attempt: Callable[[], T]) -> T:
    """Calls `attempt`, which must be idempotent, and retries while the store is unreachable."""

    def is_transient(error: BaseException) -> bool:
        if is_full_disk(error):
            return False
        if isinstance(error, MlflowException):
            return error.get_http_status_code() in (429, 500, 502, 503, 504)
        return retry.is_transient(error)

    with as_input_error("MLflow"):
        return retry.with_retries("MLflow", attempt, is_transient)


@contextmanager
def as_input_error(subject: str, *faults: type[Exception]) -> Iterator[None]:
    caught: tuple[type[Exception], ...] = (MlflowException, *faults)
    try:
        yield
    except Exception as error:
        if is_full_disk(error):  # its own message is a page of SQL, or a list of every file
            places = f"{tempfile.gettempdir()} or {server() or home()}"
            raise InputError(f"{subject}: No space left on device, in {places}") from error
        if isinstance(error, caught):
            raise InputError(f"{subject}: {error}") from error
        raise


@contextmanager
def ignoring_already_exists() -> Iterator[None]:
    """Ignores MLflow's "already exists" error, as two runs may create the same resource at once."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise


def _is_databricks() -> bool:
    return tracking_uri().startswith("databricks")
