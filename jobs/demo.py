"""Run the whole pipeline on synthetic data: pack, fine-tune on two workers, register, pull, and draw."""

import argparse
import shlex
import sys
from dataclasses import asdict
from itertools import islice
from pathlib import Path

from photo2strokes.jobs.common import demo_data
from photo2strokes.jobs.common.result import Result
from photo2strokes.model.builtin import BUILTIN_SPATIAL
from photo2strokes.model.training.settings import Settings

NAME = "photo2strokes-demo"
SHOWN, SIDE = 12, 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--minutes", default="1.5", help="how long to train (default: %(default)s)")
    parser.add_argument("--steps", help="train for this many updates instead")


def run(options: argparse.Namespace) -> Result:
    settings = {
        **({"steps": options.steps} if options.steps else {"minutes": options.minutes}),
        "workers": 2,
        "device": "cpu",
        "init": BUILTIN_SPATIAL,
        "name": NAME,
        "validations": 4,
    }
    Settings.parse(settings)
    data = demo_data.packed()

    from photo2strokes.distributed import training

    outcome = training.start(Settings.parse(settings | {"data": data}))
    picture, distance = _draw_held_out(data, outcome.model_uri)

    text = (
        f"Trained {outcome.model_uri} for {outcome.steps} steps, and pulled it from the registry.\n"
        f"On held-out photos, its lines lie {distance:.1%} of the page from the edges, on average. "
        "The validation score is near 0 here, as the synthetic sketches have straight lines and it draws freehand.\n"
        f"Those photos and its drawings of them: {picture}\n"
        f"{_how_to_open_mlflow()}"
    )
    return Result(text, asdict(outcome) | {"picture": str(picture), "edge_distance": distance})


def _how_to_open_mlflow() -> str:
    from photo2strokes.distributed.tracking.mlflow_store import local_store_uri, tracking_uri

    if tracking_uri() != local_store_uri():  # not shown, as it may hold a password
        return "The run is in the MLflow store that MLFLOW_TRACKING_URI names."
    command = [str(Path(sys.executable).with_name("mlflow")), "ui", "--backend-store-uri", tracking_uri()]
    return f"To see the run at http://127.0.0.1:5000, start: MLFLOW_DISABLE_TELEMETRY=true {shlex.join(command)}"


def _draw_held_out(data: str, model_uri: str) -> tuple[Path, float]:
    """Draws test photos, and returns the picture of them and the mean distance from ink to edges."""
    from photo2strokes.data_shards import raster, shards
    from photo2strokes.data_shards.manifest import Manifest
    from photo2strokes.model.evaluation.geometry import edge_distance
    from photo2strokes.sketcher import Sketcher

    photos = list(islice(shards.read_photos(Manifest.read(data), "test"), SHOWN))
    sketcher = Sketcher.load(model_uri)
    sketches = [sketcher.draw(photo.pixels) for photo in photos]
    folder = Path(data).parent
    for photo, sketch in zip(photos, sketches, strict=True):
        sketch.save(folder / "drawings" / Path(photo.name).with_suffix(".svg"), overwrite=True)  # in our own folder
    sketches = [sketch.transformed(1 / max(sketch.size), 0, (1, 1)) for sketch in sketches]
    drawn = [raster.on_paper(sketch.strokes, SIDE) for sketch in sketches]
    picture = folder / "drawings.png"
    picture.write_bytes(raster.encode_png(raster.sheet([[photo.pixels for photo in photos], drawn], SIDE)))
    return picture, sum(map(edge_distance, sketches, (photo.pixels for photo in photos))) / len(photos)
