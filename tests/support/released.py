"""Unpacks what each release stored. `tools/store_release.py` made the archives."""

import json
import sqlite3
import tarfile
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

from photo2strokes.data_shards.manifest import Manifest

ARCHIVES = sorted(Path(__file__).parents[1].glob("released/*.tar.xz"))
BUILT_IN = "/tmp/released"
PLACES = {  # where MLflow's database holds absolute paths
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
    "params": "value",
}


@contextmanager
def unpacked(file, tmp_path):
    """Makes `tmp_path / "home"` the release's home folder."""
    with tarfile.open(file) as archive:
        archive.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / "home" / "mlflow.db")) as database, database:
        for name, column in PLACES.items():
            database.execute(f"UPDATE {name} SET {column} = replace({column}, ?, ?)", (BUILT_IN, str(tmp_path)))
    facts, store = json.loads((tmp_path / "facts.json").read_text()), f"sqlite:///{tmp_path}/home/mlflow.db"
    from photo2strokes.distributed.tracking.mlflow_store import mlflow

    yield SimpleNamespace(facts=facts, store=store, data=Manifest.read(str(tmp_path / "data")), home=tmp_path / "home")
    mlflow.set_tracking_uri(None)
