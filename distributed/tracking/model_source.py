"""Finds the folder of a MODEL: a `models:/` or `runs:/` URI, a shipped one, or a folder. Only a URI imports MLflow."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.common.home import local_store
from photo2strokes.model.builtin import BUILTIN_FOLDERS, hands

PYFUNC_DATA = "data/model"
"""Where an MLflow model keeps our model folder."""


@contextmanager
def model_folder(model: str) -> Iterator[str]:
    """Yields the folder with the model's weights and config. An MLflow model's bundled code is never run."""
    model = BUILTIN_FOLDERS.get(model, model)
    with tempfile.TemporaryDirectory() as scratch:
        model = hands.assembled(model, scratch) if model.startswith(hands.PREFIX) else model
        folder = _download(model, scratch) if model.startswith(("models:", "runs:")) else storage.absolute(model)
        yield storage.join(folder, PYFUNC_DATA) if storage.exists(storage.join(folder, "MLmodel")) else folder


def _download(uri: str, destination: str) -> str:
    from photo2strokes.distributed.tracking.mlflow_store import as_input_error, mlflow, tracking_uri

    if not mlflow.is_tracking_uri_set() and not local_store().exists():
        raise InputError(f"{uri}: no model has been trained here, and MLFLOW_TRACKING_URI names no other store")
    before = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    mlflow.set_tracking_uri(tracking_uri())  # parts of the download ignore a URI that is passed in
    try:
        with as_input_error(uri):
            return str(mlflow.artifacts.download_artifacts(uri, dst_path=destination))
    finally:
        mlflow.set_tracking_uri(before)  # type: ignore[arg-type]
