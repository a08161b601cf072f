"""The parts of `make bench` that draw."""

import base64
import shutil
import statistics
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
import requests
import skimage.data
from PIL import Image

from benchmarks.measure import Inputs, Rows, median_seconds, photo2strokes
from photo2strokes.data_shards.photos import NO_MASK
from photo2strokes.model.builtin import BUILTIN
from photo2strokes.sketcher import Sketcher
from tests.support.servers import ModelServer

MAX_PHOTOS_PER_FOLDER = 400


def draw(inputs: Inputs) -> Rows:
    sketcher, out = Sketcher.load(), inputs.scratch / "drawn"
    for name, photos in _samples(inputs).items():
        yield f"Python, {name}", _latency(sketcher.draw, photos)
        seconds = median_seconds(partial(photo2strokes, "draw", photos[0], "--out", out), 3)
        yield f"the whole command, {name}", f"{seconds:.2f} s"
    garage = Path(skimage.data.data_dir, "motorcycle_left.png")
    yield "Python, among clutter", _latency(sketcher.draw, [garage] * 5)
    yield "Python, a whole scene", _latency(partial(sketcher.draw, mask=NO_MASK), [garage] * 5)
    seconds = median_seconds(partial(photo2strokes, "draw", garage, "--out", out), 3)
    yield "the whole command, among clutter", f"{seconds:.2f} s"
    ran = photo2strokes("mask", _copies(garage, 40, inputs.scratch / "garages"), "--out", inputs.scratch / "masks")
    yield "mask, the whole command, 40 photos among clutter", f"{ran.facts['masked'] / ran.seconds:.1f} photos/s"
    for name, folder in (("QMUL's", inputs.qmul / "photo"), ("other", inputs.photos)):
        ran = photo2strokes("draw", *sorted(folder.iterdir())[:MAX_PHOTOS_PER_FOLDER], "--out", out)
        yield (
            f"the whole command, {ran.facts['drawn']} {name} photos",
            f"{ran.facts['drawn'] / ran.seconds:.1f} photos/s",
        )


def serve(inputs: Inputs) -> Rows:
    """Times the builtin model as a pyfunc and over REST. A one-step run with a tiny learning rate registers it."""
    from photo2strokes.distributed.tracking.mlflow_store import activate, mlflow, tracking_uri

    flags = ("--init", BUILTIN, "--steps", 1, "--learning-rate", 1e-9, "--workers", 1, "--name", "served")
    uri = photo2strokes("train", "--data", inputs.data, *flags).facts["model_uri"]
    activate()
    model = mlflow.pyfunc.load_model(uri)

    def predict(*photos: Path) -> None:
        model.predict(pd.DataFrame({"image": [photo.read_bytes() for photo in photos]}))

    with ModelServer(inputs.scratch, uri, tracking_uri()) as server:
        url = f"{server.ready().url}/invocations"

        def post(*photos: Path) -> None:
            rows = [{"image": base64.b64encode(photo.read_bytes()).decode()} for photo in photos]
            requests.post(url, json={"dataframe_records": rows}, timeout=600).raise_for_status()

        many = sorted((inputs.qmul / "photo").iterdir())[:200]
        for interface, call in (("pyfunc", predict), ("REST", post)):
            for name, photos in _samples(inputs).items():
                yield f"{interface}, {name}", _latency(call, photos)
            rate = len(many) / median_seconds(partial(call, *many), 1)
            yield f"{interface}, {len(many)} QMUL's photos in one call", f"{rate:.1f} photos/s"


def _samples(inputs: Inputs) -> dict[str, list[Path]]:
    own, others = (sorted(folder.iterdir())[-40:] for folder in (inputs.qmul / "photo", inputs.photos))
    samples = {"QMUL's photos": own, "other photos": others}
    for megapixels, side in ((12, 3464), (50, 7071)):
        samples[f"JPEGs of {megapixels} megapixels"] = large = [inputs.scratch / f"{side}-{n}.jpg" for n in range(5)]
        for photo, file in zip(own, large, strict=False):
            if not file.exists():
                Image.open(photo).convert("RGB").resize((side, side)).save(file, quality=92)
    return samples


def _copies(photo: Path, count: int, folder: Path) -> Path:
    folder.mkdir()
    for number in range(count):
        shutil.copy(photo, folder / f"{number}{photo.suffix}")
    return folder


def _latency(function: Callable[[Path], object], photos: Sequence[Path]) -> str:
    function(photos[0])
    seconds = [timeit.timeit(partial(function, photo), number=1) for photo in photos]
    return f"median {1000 * statistics.median(seconds):.0f} ms, slowest {1000 * max(seconds):.0f} ms"
