"""A training run's record in MLflow."""

import sys
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import Self

from photo2strokes.data_shards import raster
from photo2strokes.data_shards.errors import InputError
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.distributed import mlflow_store
from photo2strokes.distributed.mlflow_store import mlflow
from photo2strokes.model.loop import Report
from photo2strokes.model.settings import Settings
from photo2strokes.model.validation import SCORE_VERSION

DATA_HASH, SCORE = "data_hash", "score_version"
SECONDS_TO_RETRY = 60


class TrackedRun:
    def __init__(self, client: mlflow.MlflowClient, run_id: str) -> None:
        self.client, self.id = client, run_id
        self.unsent: deque[tuple[Report, int]] = deque()
        self.retry_at = 0.0

    @classmethod
    def create(cls, settings: Settings, manifest: Manifest, code: str) -> Self:
        values = settings.public() | {DATA_HASH: manifest.hash, SCORE: SCORE_VERSION}
        return cls(*mlflow_store.new_run(settings.name, values, {"code": code}))

    @classmethod
    def open(cls, run_id: str) -> tuple[Self, Settings, str]:
        """A run that can be resumed, its settings, and its data set's hash."""
        client = mlflow_store.activate()
        with mlflow_store.blame(f"--resume {run_id}"):
            run = client.get_run(run_id)
        values = dict(run.data.params)
        if run.info.status == "FINISHED":
            raise InputError(f"--resume {run_id}: that run is finished; --init runs:/{run_id}/model trains on from it")
        if values.pop(SCORE, None) != str(SCORE_VERSION):
            raise InputError(f"--resume {run_id}: that is not a training run with this version's score")
        data_hash = values.pop(DATA_HASH)
        return cls(client, run_id), Settings.parse(values), data_hash

    def log(self, report: Report) -> None:
        """What MLflow does not take now is kept, and offered again a while later."""
        self.unsent.append((report, int(1000 * time.time())))
        if time.monotonic() < self.retry_at:
            return
        try:
            self.flush()
        except Exception as error:  # its databases and artifact stores each raise their own
            print(f"MLflow took no report; training goes on. {error}", file=sys.stderr)
            self.retry_at = time.monotonic() + SECONDS_TO_RETRY

    def flush(self) -> None:
        while self.unsent:
            report, moment = self.unsent[0]
            metrics = [mlflow.entities.Metric(k, v, moment, report.step) for k, v in report.metrics.items()]
            self.client.log_batch(self.id, metrics)
            if report.grid is not None:
                with tempfile.TemporaryDirectory() as folder:
                    picture = Path(folder, f"step-{report.step:08d}.png")
                    picture.write_bytes(raster.encode_png(report.grid))
                    self.client.log_artifact(self.id, str(picture), "drawings")
            self.unsent.popleft()

    def log_checkpoint(self, folder: str, name: str) -> None:
        self.client.log_artifacts(self.id, folder, f"checkpoints/{name}")

    def last_value(self, metric: str) -> float | None:
        value: float | None = self.client.get_run(self.id).data.metrics.get(metric)
        return value

    def set_status(self, status: str) -> None:
        if status == "RUNNING":
            self.client.update_run(self.id, status)
        else:
            self.client.set_terminated(self.id, status)
