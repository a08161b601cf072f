"""Trains each recipe on a QMUL set, evaluates them and the builtin model, and prints the paper's Table I beside them.

A finished run of the same name, data and settings is reused, and an unfinished one is resumed.
Give another --name to retrain, for example after a change to the code.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

import torch

from photo2strokes.common.errors import InputError
from photo2strokes.common.home import home
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.distributed.preflight import MAY_CHANGE_ON_RESUME
from photo2strokes.distributed.tracking import mlflow_store
from photo2strokes.distributed.tracking.tracked_run import DATA_HASH
from photo2strokes.model.builtin import BUILTIN_SPATIAL
from photo2strokes.model.evaluation.columns import COLUMNS, measured
from photo2strokes.model.evaluation.table import PEOPLE, TRACE
from photo2strokes.model.recipes import RECIPES
from photo2strokes.model.training.settings import Settings, Workers, flag

COMPARED = ("recognition_at_1", "recognition_at_10", "retrieval_at_1", "retrieval_at_10")
# In percent on ShoeV2, in the order of COMPARED.
PUBLISHED = {
    "people": (78.02, 94.98, 9.73, 44.74),
    "shortcut-cycle": (59.78, 89.71, 2.98, 17.43),
    "pix2seq": (31.61, 65.41, 2.04, 11.77),
    "paper-no-translator": (83.45, 94.69, 0.63, 5.02),
    "paper-no-edge": (62.39, 82.98, 0.78, 6.91),
    "paper-no-cycle": (85.53, 95.92, 1.26, 8.63),
    "paper": (65.84, 85.68, 2.51, 17.27),
}
SPATIAL = ("spatial", "spatial-no-gan", "spatial-no-cycle", "spatial-no-painted")
RIGHT_CLASSES = {"ChairV2": ["chair", "couch", "bench"], "ShoeV2": ["shoe"]}
# These two have the default weights. The ablations and their `spatial` give the GANs and Cycle+ a larger share.
FINE_TUNED, FROM_SCRATCH = f"spatial, from {BUILTIN_SPATIAL}", "spatial, from nothing"
SPREAD = ("retrieval_at_1", "retrieval_at_10", "recognition_at_1", "kid", "retraced", "abandoned")
Row = dict[str, Any]


def photo2strokes(*arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-m", "photo2strokes", *map(str, arguments), "--json"]
    finished = subprocess.run(command, stdout=subprocess.PIPE)
    if not finished.stdout:
        sys.exit(finished.returncode)
    facts: dict[str, Any] = json.loads(finished.stdout)
    return facts


def earlier_run(settings: Settings, manifest: Manifest) -> tuple[str | None, list[str]]:
    """Returns the URI of a finished model with these settings, or else the `train` flags that make one."""
    client = mlflow_store.activate()
    resolved = settings.resolved().public()
    wanted = {name: str(value) for name, value in resolved.items() if name not in MAY_CHANGE_ON_RESUME}
    wanted[DATA_HASH] = manifest.hash
    experiment = client.get_experiment_by_name(settings.name)
    for run in client.search_runs([experiment.experiment_id]) if experiment else []:
        if wanted.items() <= run.data.params.items():
            if run.info.status != "FINISHED":
                return None, ["--resume", run.info.run_id]
            for version in client.search_model_versions(f"run_id = '{run.info.run_id}'"):
                return f"models:/{version.name}/{version.version}", []
    return None, [f"{flag(name)}={value}" for name, value in settings.public().items()]


def train_all(runs: list[Settings], manifest: Manifest) -> list[str]:
    """Returns each run's model URI. Runs train in turn on GPUs or a cluster, and in parallel on local CPUs."""
    at_once = 1 if os.environ.get("RAY_ADDRESS") or torch.cuda.is_available() else min(len(runs), os.cpu_count() or 1)
    if at_once > 1:
        runs = [
            replace(settings, workers=Workers(1, 1), cores=max(1, (os.cpu_count() or 1) // at_once))
            for settings in runs
        ]
    plans = [earlier_run(settings, manifest) for settings in runs]
    pool = ThreadPoolExecutor(at_once)
    try:
        return list(pool.map(lambda plan: plan[0] or photo2strokes("train", *plan[1])["model_uri"], plans))
    finally:
        pool.shutdown(cancel_futures=True)


def markdown(head: list[str], body: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *body])


def scores(rows: dict[str, Row]) -> str:
    columns = measured(list(rows.values()))
    body = [
        [name, *(c.value(row) + (f" ({c.interval(row)})" if c.key in (*COMPARED, "kid") else "") for c in columns)]
        for name, row in rows.items()
    ]
    return markdown(["", *(column.heading for column in columns)], body)


def spreads(rows: dict[str, Row]) -> str:
    columns = [column for column in COLUMNS if column.key in SPREAD]
    body = [
        [name, *(" / ".join(c.value({c.key: value}) for value in rows[name]["by_seed"][c.key]) for c in columns)]
        for name in (FINE_TUNED, FROM_SCRATCH, BUILTIN_SPATIAL)
    ]
    return markdown(["By drawing seed", *(column.heading for column in columns)], body)


def ratios(rows: dict[str, Row]) -> str:
    def cell(name: str, place: int) -> str:
        ours, people = (rows[row][COMPARED[place]] for row in (name, "people"))
        here = f"{ours / people:.2f}" if people else "–"
        return f"{here} / {PUBLISHED[name][place] / PUBLISHED['people'][place]:.2f}"

    head = ["× people: here / published", *(key.replace("_at_", " @").capitalize() for key in COMPARED)]
    return markdown(head, [[name, *(cell(name, p) for p in range(4))] for name in PUBLISHED if name != "people"])


def rankings(rows: dict[str, Row]) -> list[str]:
    """Compares each pair of recipes with the paper's order, where their confidence intervals do not overlap."""
    return [
        f"{key}: {above} > {below}, {'as' if PUBLISHED[above][place] > PUBLISHED[below][place] else 'NOT as'} published"
        for place, key in enumerate(COMPARED)
        for above, below in permutations(list(PUBLISHED)[1:], 2)
        if rows[above]["intervals"][key][0] > rows[below]["intervals"][key][1]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--qmul", required=True, type=Path)
    parser.add_argument("--labelled", required=True)
    parser.add_argument("--classes", nargs="+", help="default: those for ChairV2 or ShoeV2")
    parser.add_argument("--size", default="small")
    parser.add_argument("--steps", type=int, default=4300)
    parser.add_argument("--batch", type=int, help="default: 100 at full, else 32, on any number of workers")
    parser.add_argument("--spatial-steps", type=int, default=1000, help="of the spatial recipes, at small and batch 4")
    parser.add_argument("--fine-tuning-steps", type=int, default=1500)
    parser.add_argument("--name", default="table")
    options = parser.parse_args()
    classes = options.classes or RIGHT_CLASSES.get(options.qmul.resolve().name)
    if not classes:
        raise InputError(f"name the classes that count as right for {options.qmul}")
    folder = home() / options.name / options.qmul.resolve().name
    data = photo2strokes("pack", "--qmul", options.qmul, "--out", folder / "data", "--overwrite")["url"]
    judging = ["--data", data, "--labelled", options.labelled, "--classes", *classes]
    # Fixes the judges before any model exists, and finds a mistake in their flags before hours of training.
    photo2strokes("evaluate", *judging, "--split", "validation", "--out", folder / "controls")
    batch = options.batch or (100 if options.size == "full" else 32)
    alike = Settings(data=data, size=options.size, steps=options.steps, batch=batch)
    spatial = Settings(data=data, size="small", steps=options.spatial_steps, batch=4, validations=1)
    runs = {
        r: replace(spatial if r in SPATIAL else alike, recipe=r, name=f"{options.name}-{r}")
        for r in RECIPES
        if r in (*SPATIAL, *PUBLISHED)
    }
    tuning = replace(
        runs["spatial"],
        init=BUILTIN_SPATIAL,
        steps=options.fine_tuning_steps,
        validations=10,
        name=f"{options.name}-fine-tuned",
    )
    runs = {FINE_TUNED: tuning, FROM_SCRATCH: runs["spatial"]} | {
        recipe: replace(settings, alpha=0.1, lambda_=30, gamma=10) if recipe in SPATIAL else settings
        for recipe, settings in runs.items()
    }
    models = {BUILTIN_SPATIAL: BUILTIN_SPATIAL} | dict(
        zip(runs, train_all(list(runs.values()), Manifest.read(data)), strict=True)
    )
    results = photo2strokes(
        "evaluate", *judging, "--split", "test", "--out", folder / options.size, "--model", *models.values()
    )
    rows = dict(zip([PEOPLE, TRACE, *models], results["rows"], strict=True))
    print(
        scores(rows), spreads(rows), ratios(rows), "\n".join(rankings(rows)), f"Report: {results['report']}", sep="\n\n"
    )


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"table: {error}")
