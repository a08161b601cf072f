"""Go the whole way on made-up data: pack, fine-tune on two workers, register, pull, and draw."""

import argparse
import shlex
import sys
import tempfile
from dataclasses import asdict
from itertools import islice
from pathlib import Path

from photo2strokes.jobs.result import Result
from photo2strokes.model.settings import BUILTIN, Settings

NAME = "photo2strokes-demo"
PHOTOS, SKETCHES, SHOWN, SIDE = 600, 2000, 12, 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--minutes", default="1.5", help="how long to train (default: %(default)s)")


def data_set() -> str:
    """Packs the demo set on first use, and returns where it is."""
    from photo2strokes.data_shards import sources, synthetic
    from photo2strokes.data_shards.manifest import FORMAT
    from photo2strokes.data_shards.pack import HeldOut, pack
    from photo2strokes.data_shards.preprocessing import Preprocessing
    from photo2strokes.distributed.home import demo_data

    folder = demo_data()
    print(f"Using made-up photos and sketches, in {folder}", file=sys.stderr, flush=True)
    if not (folder / FORMAT.file).exists():
        with tempfile.TemporaryDirectory() as scratch:
            photos, sketches = synthetic.generate(scratch, PHOTOS, SKETCHES)
            pack(sources.from_files(photos, [sketches]), str(folder), Preprocessing(128, max_points=32), HeldOut())
    return str(folder)


def run(options: argparse.Namespace) -> Result:
    settings = {
        "minutes": options.minutes,
        "workers": 2,
        "device": "cpu",
        "init": BUILTIN,
        "name": NAME,
        "validations": 4,
    }
    Settings.parse(settings)
    data = data_set()

    from photo2strokes.distributed import training

    outcome = training.start(Settings.parse(settings | {"data": data}))
    picture = _draw_held_out(data, outcome.model_uri)

    text = (
        f"Trained {outcome.model_uri} for {outcome.steps} steps, and pulled it from the registry.\n"
        f"Held-out photos and its drawings of them: {picture}\n"
        f"{_how_to_open_mlflow()}"
    )
    return Result(text, asdict(outcome) | {"picture": str(picture)})


def _how_to_open_mlflow() -> str:
    from photo2strokes.distributed.mlflow_store import local_store_uri, tracking_uri

    if tracking_uri() != local_store_uri():  # not shown, as it may hold a password
        return "The run is in the MLflow store that MLFLOW_TRACKING_URI names."
    command = [str(Path(sys.executable).with_name("mlflow")), "ui", "--backend-store-uri", tracking_uri()]
    return f"To see the run at http://127.0.0.1:5000, start: MLFLOW_DISABLE_TELEMETRY=true {shlex.join(command)}"


def _draw_held_out(data: str, model_uri: str) -> Path:
    from photo2strokes.data_shards import raster, shards
    from photo2strokes.data_shards.manifest import Manifest
    from photo2strokes.sketcher import Sketcher

    photos = list(islice(shards.read_photos(Manifest.read(data), "test"), SHOWN))
    sketcher = Sketcher.load(model_uri)
    sketches = [sketcher.draw(photo.pixels) for photo in photos]
    folder = Path(data).parent
    for photo, sketch in zip(photos, sketches, strict=True):
        sketch.save(folder / "drawings" / Path(photo.name).with_suffix(".svg"), overwrite=True)  # in our own folder
    drawn = [raster.on_paper([stroke / max(sketch.size) for stroke in sketch.strokes], SIDE) for sketch in sketches]
    picture = folder / "drawings.png"
    picture.write_bytes(raster.encode_png(raster.sheet([[photo.pixels for photo in photos], drawn], SIDE)))
    return picture
