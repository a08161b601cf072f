"""A run's record in MLflow. Storage has all of it too, so whatever does not arrive can be sent later."""

import logging
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

from photo2strokes.common import storage, threads
from photo2strokes.common.errors import InputError, without_secrets
from photo2strokes.data_shards import raster
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.distributed.tracking import mlflow_store
from photo2strokes.distributed.tracking.mlflow_store import mlflow
from photo2strokes.model.training.report import SCORE_VERSION, Report

DATA_HASH, VERSION_OF_SCORE, COMMAND = "data_hash", "score_version", "command"
PARENT, NOW_AT = "mlflow.parentRunId", "now_at/"
SECONDS_BETWEEN_SENDS = 3


class TrackedRun:
    def __init__(self, client: mlflow.MlflowClient, run_id: str) -> None:
        self.client, self.id = client, run_id
        self.unsent: deque[Report] = deque()
        self.sending = threading.Lock()
        self.sent_up_to: dict[str, int] | None = None
        """Each metric's last logged step, or None if unknown. Steps repeated after a restart are not logged twice."""
        self.read_up_to = -1

    @classmethod
    def create(cls, name: str, values: dict[str, Any], data_hash: str, tags: dict[str, str]) -> Self:
        return cls(*mlflow_store.new_run(name, values | {DATA_HASH: data_hash, VERSION_OF_SCORE: SCORE_VERSION}, tags))

    @classmethod
    def open(cls, run_id: str, command: str) -> tuple[Self, dict[str, str], str]:
        """Opens a run of `train` or `sweep` to resume it. Returns the run, its settings and its data set's hash."""
        client = mlflow_store.activate()
        with mlflow_store.as_input_error(f"--resume {run_id}"):
            run = client.get_run(run_id)
        values, tags = dict(run.data.params), run.data.tags
        if parent := tags.get(PARENT):
            raise InputError(f"--resume {run_id}: that is one trial; use photo2strokes sweep --resume {parent}")
        if int(values.pop(VERSION_OF_SCORE, SCORE_VERSION)) > SCORE_VERSION or COMMAND not in tags:
            raise InputError(f"--resume {run_id}: that is not a training run of this version or an earlier one")
        if tags[COMMAND] != command:
            raise InputError(f"--resume {run_id}: use photo2strokes {tags[COMMAND]} --resume {run_id}")
        if run.info.status == "FINISHED":
            raise InputError(f"--resume {run_id}: that run is finished; train --init MODEL continues from its model")
        data_hash = values.pop(DATA_HASH)
        moved = {name.removeprefix(NOW_AT): place for name, place in tags.items() if name.startswith(NOW_AT)}
        return cls(client, run_id), values | moved, data_hash

    def note_places(self, places: dict[str, str]) -> None:
        """Records the current data and storage URLs for the next resume. They are tags, as parameters are immutable."""
        for name, place in places.items():
            mlflow_store.with_retries(partial(self.client.set_tag, self.id, NOW_AT + name, place))

    def log(self, report: Report) -> None:
        self.unsent.append(report)

    def catch_up(self, folder: RunFolder) -> None:
        """Queues the reports that were saved in `folder` since the last call."""
        for report in folder.reports(after=self.read_up_to):
            self.log(report)
            self.read_up_to = report.step

    def flush(self) -> None:
        with self.sending:
            while self.unsent:
                # After a failed call it is not known what arrived.
                known, self.sent_up_to = self.sent_up_to or self._last_steps(), None
                self.sent_up_to = known | self._send(self.unsent[0], known)
                self.unsent.popleft()

    def log_once(self, metric: str, value: float, step: int) -> None:
        self.log(Report(step, 1, {metric: value}))
        self.flush()

    def log_checkpoint(self, url: str, name: str) -> None:
        with tempfile.TemporaryDirectory() as copy:
            for file in storage.names_below(url):
                storage.write(storage.join(copy, file), storage.read(storage.join(url, file)))
            self.client.log_artifacts(self.id, copy, f"checkpoints/{name}")

    def log_file(self, path: str, content: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, Path(path).name)).write_bytes(content)
            self.client.log_artifact(self.id, str(file), path.rpartition("/")[0] or None)

    def last_value(self, metric: str) -> float | None:
        value: float | None = self.client.get_run(self.id).data.metrics.get(metric)
        return value

    def set_status(self, status: str) -> None:
        if status == "RUNNING":
            self.client.update_run(self.id, status)
        else:
            self.client.set_terminated(self.id, status)

    def _last_steps(self) -> dict[str, int]:
        return {metric.key: metric.step for metric in self.client.get_run(self.id).data.to_proto().metrics}

    def _send(self, report: Report, known: dict[str, int]) -> dict[str, int]:
        new = {name: value for name, value in report.metrics.items() if report.step > known.get(name, -1)}
        if new and report.grid is not None:  # first, as the metrics mark a report as sent
            self.log_file(f"drawings/step-{report.step:08d}.png", raster.encode_png(report.grid))
        if new:
            moment = int(1000 * report.moment)
            self.client.log_batch(self.id, [mlflow.entities.Metric(*item, moment, report.step) for item in new.items()])
        return dict.fromkeys(new, report.step)


@contextmanager
def sending_periodically(send: Callable[[], None]) -> Iterator[None]:
    """Calls `send` every few seconds, and warns when MLflow becomes unreachable or recovers."""
    is_unreachable = False

    def attempt() -> None:
        nonlocal is_unreachable
        try:
            send()
        except Exception as error:  # each database and artifact store has its own exception types
            if not is_unreachable:
                logging.getLogger(__name__).warning(
                    without_secrets(f"MLflow is unreachable; training continues. {error}")
                )
            is_unreachable = True
        else:
            if is_unreachable:
                logging.getLogger(__name__).warning("MLflow is back.")
            is_unreachable = False

    with threads.every(SECONDS_BETWEEN_SENDS, attempt):
        yield
