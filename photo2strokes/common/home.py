"""Where runs, the demo and the MLflow store are kept when the user names no other place."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """Returns the data folder. It is never the working directory, which is temporary under `ray job submit`."""
    return (
        Path(os.environ.get("PHOTO2STROKES_HOME") or platformdirs.user_data_dir("photo2strokes")).expanduser().resolve()
    )


def local_store() -> Path:
    return home() / "mlflow.db"


def local_runs() -> Path:
    return home() / "runs"


def demo_data() -> Path:
    return home() / "demo" / "photos-and-doodles"
