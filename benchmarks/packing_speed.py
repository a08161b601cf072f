"""The parts of `make bench` that need no model."""

import shutil
from functools import partial
from itertools import cycle, islice

import cv2
import numpy as np

from benchmarks.measure import Inputs, Rows, median_seconds, photo2strokes, python
from photo2strokes.common.processes import usable_cores
from photo2strokes.common.threads import in_threads
from photo2strokes.data_shards.formats.readers.svg.parse import parse_svg


def pack(inputs: Inputs) -> Rows:
    """Times `pack` on repeated photos. Each copy has a different dark patch, as exact duplicates are dropped."""
    originals = [np.asarray(cv2.imread(str(file))) for file in sorted(inputs.photos.iterdir())]
    (folder := inputs.scratch / "many").mkdir()

    def write(numbered: tuple[int, np.ndarray]) -> None:
        number, photo = numbered[0], numbered[1].copy()
        y, x = divmod(number // len(originals), 10)
        photo[100 + 4 * y : 108 + 4 * y, 100 + 4 * x : 108 + 4 * x] //= 2
        cv2.imwrite(f"{folder}/{number:06d}.jpg", photo)

    photos, written = enumerate(cycle(originals)), 0
    for count in (1000, 10_000, 100_000):
        written += sum(1 for _ in in_threads(write, islice(photos, count - written), usable_cores()))
        ran = photo2strokes("pack", "--photos", folder, "--sketches", inputs.sketches, "--out", inputs.scratch / "set")
        rate = count / ran.seconds / usable_cores()
        yield f"{count} photos", f"{ran.seconds:.1f} s, {rate:.0f} photos/s per core, {ran.peak_mib:.0f} MiB"
        shutil.rmtree(inputs.scratch / "set")
    shutil.rmtree(folder)


def convert(inputs: Inputs) -> Rows:
    """Times `convert` on people's sketches, repeated, and the parsing of an SVG with a large embedded image."""
    rows, many = inputs.sketches.read_bytes().splitlines(keepends=True), inputs.scratch / "many.ndjson"
    for count in (200_000, 2_000_000):
        with many.open("wb") as file:
            file.writelines(islice(cycle(rows), count))
        for out in (inputs.scratch / "converted.ndjson", inputs.scratch / "converted.npz"):
            ran = photo2strokes("convert", many, "--out", out)
            yield f"{count} rows to {out.suffix}", f"{count / ran.seconds:.0f} rows/s, {ran.peak_mib:.0f} MiB"
            out.unlink()
    many.unlink()
    for mib in (3, 30):
        image = f'<image href="data:image/png;base64,{"A" * (mib << 20)}"/>'
        content = f'<svg>{image}<path d="M1 1 9 9" stroke="red"/></svg>'.encode()
        yield f"an SVG with an image of {mib} MiB", f"{1000 * median_seconds(partial(parse_svg, content), 3):.0f} ms"


def command_line(inputs: Inputs) -> Rows:
    yield "--help", f"{median_seconds(lambda: python('-m', 'photo2strokes', '--help'), 5):.2f} s"
    for mistake in (("train", "--wrong"), ("train", "--steps", "many"), ("draw", "a.jpg", "--wrong")):
        seconds = median_seconds(partial(python, "-m", "photo2strokes", *mistake, status=2), 5)
        yield " ".join(mistake), f"{seconds:.2f} s"
