"""Logs an evaluation to MLflow."""

import re
import time
from typing import Any

from photo2strokes.distributed.tracking import mlflow_store
from photo2strokes.distributed.tracking.mlflow_store import mlflow

EXPERIMENT = "photo2strokes-evaluation"


def log(results: dict[str, Any], report: str) -> str:
    """Logs the results as a new run, with metrics named ROW/MEASURE, and returns the run's id."""
    parameters = {key: results[key] for key in ("data", "data_hash", "split")}
    parameters |= {f"judge/{name}": judge["id"] for name, judge in results["judges"].items()}
    client, run_id = mlflow_store.new_run(EXPERIMENT, parameters, {})
    now = int(1000 * time.time())
    with mlflow_store.as_input_error("MLflow"):
        for index, row in enumerate(results["rows"]):
            label = f"{index}-" + re.sub(r"[^\w-]+", "-", row["name"], flags=re.ASCII).strip("-")[-100:]
            numbers = {key: value for key, value in row.items() if isinstance(value, float)}
            client.log_batch(run_id, [mlflow.entities.Metric(f"{label}/{k}", v, now, 0) for k, v in numbers.items()])
        client.log_dict(run_id, results, "results.json")
        client.log_text(run_id, report, "report.html")
        client.set_terminated(run_id)
    return run_id
