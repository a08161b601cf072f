"""Run the whole pipeline: pack, teach the shipped model a new hand on two workers, register, pull, and draw."""

import argparse
import shlex
import sys
from dataclasses import asdict
from pathlib import Path

from photo2strokes.jobs.common import demo_data
from photo2strokes.jobs.common.result import Result
from photo2strokes.model.builtin import BUILTIN
from photo2strokes.model.training.settings import Settings

NAME = "photo2strokes-demo"
SIDE, PEN_WIDTH = 300, 0.005


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--minutes", default="1.5", help="how long to train (default: %(default)s)")
    parser.add_argument("--steps", help="train for this many updates instead")


def run(options: argparse.Namespace) -> Result:
    settings = {
        **({"steps": options.steps} if options.steps else {"minutes": options.minutes}),
        "workers": 2,
        "device": "cpu",
        "init": BUILTIN,
        "name": NAME,
        "validations": 2,
    }
    Settings.parse(settings)
    data = demo_data.packed()

    from photo2strokes.distributed import training

    outcome = training.start(Settings.parse(settings | {"data": data}))
    picture = _before_and_after(data, outcome.model_uri)
    text = (
        f"Trained {outcome.model_uri} for {outcome.steps} steps, and pulled it from the registry.\n"
        f"{outcome.nearness_to_the_hand()}"
        f"Those sketches, the photos, and the drawings before and after: {picture}\n"
        f"{_how_to_open_mlflow()}"
    )
    return Result(text, asdict(outcome) | {"picture": str(picture)})


def _how_to_open_mlflow() -> str:
    from photo2strokes.distributed.tracking.mlflow_store import local_store_uri, tracking_uri

    if tracking_uri() != local_store_uri():  # not shown, as it may hold a password
        return "The run is in the MLflow store that MLFLOW_TRACKING_URI names."
    command = [str(Path(sys.executable).with_name("mlflow")), "ui", "--backend-store-uri", tracking_uri()]
    return f"To see the run at http://127.0.0.1:5000, start: MLFLOW_DISABLE_TELEMETRY=true {shlex.join(command)}"


def _before_and_after(data: str, model_uri: str) -> Path:
    """Writes the new model's drawings as SVG, and a sheet of them below the shipped model's. Returns the sheet."""
    from photo2strokes.data_shards import raster, shards
    from photo2strokes.data_shards.manifest import Manifest
    from photo2strokes.sketcher import Sketcher

    folder, files = Path(data).parent, sorted(demo_data.PHOTOS.iterdir())
    before, after = Sketcher.load(), Sketcher.load(model_uri)
    teachers, columns = shards.read_sketches(Manifest.read(data), "train", fine=True), []
    for file, teacher in zip(files, teachers, strict=False):
        old, new = before.draw(file), after.draw(file)
        new.save(folder / "drawings" / f"{file.stem}.svg", overwrite=True)  # in our own folder
        fitted = (sketch.fitted(after.model.config.preprocessing.margin) for sketch in (teacher, old, new))
        first, *drawn = (raster.on_paper(sketch.strokes, SIDE, PEN_WIDTH) for sketch in fitted)
        columns.append([first, after.read(file).pixels, *drawn])
    picture = folder / "drawings.png"
    picture.write_bytes(raster.encode_png(raster.sheet(list(zip(*columns, strict=True)), SIDE)))
    return picture
