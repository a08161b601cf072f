"""Measures how far `train --init builtin` takes its drawings of new photos towards a made-up hand.

    python -m benchmarks.hands --quickdraw DIR --new-photos DIR --out DIR HAND ...

OUT gets a sheet for each hand, which should be checked by eye. docs/results.md has the method.
"""

import argparse
import os
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks import traits
from benchmarks.measure import photo2strokes
from photo2strokes.data_shards import raster
from photo2strokes.data_shards.formats.readers import sketch_files
from photo2strokes.data_shards.formats.readers.entries import NamedSketch
from photo2strokes.data_shards.formats.writers.drawing_format import ndjson_row
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.sketches import hand
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.data_shards.synthetic.hands import HANDS
from photo2strokes.model.evaluation.geometry import retraced_share
from photo2strokes.sketcher import Sketcher

NEW_PHOTOS, SHOWN, SIDE = 24, 8, 240
MIN_POINTS, MAX_RETRACED = 28, 0.05


def teacher(name: str, count: int, options: argparse.Namespace) -> list[Sketch]:
    """Returns sketches in the unit square: those given for this hand, or one of each Quick, Draw! class, redrawn."""
    random = np.random.default_rng(0)
    if name not in HANDS:
        return _read(options.given / f"{name}.ndjson")[:count]
    classes = random.permutation(sorted(options.quickdraw.iterdir()))
    plain = (sketch for file in classes for sketch in islice(filter(_is_tidy, _read(file, 40)), 1))
    return [HANDS[name](hand.rounded(sketch), random).fitted(Preprocessing.margin) for sketch in islice(plain, count)]


def trained(name: str, sketches: list[Sketch], options: argparse.Namespace) -> Sketcher:
    file, data = options.out / f"{name}.ndjson", options.out / name
    large = (sketch.transformed(1024, 0, (1024, 1024)) for sketch in sketches)
    file.write_bytes(b"".join(ndjson_row(sketch.strokes, str(n)) for n, sketch in enumerate(large)))
    photos = ("--photos", options.photos) if options.photos else ()
    photo2strokes("pack", "--sketches", file, *photos, "--out", data, "--overwrite")
    run = photo2strokes("train", "--data", data, "--init", "builtin", "--minutes", options.minutes, "--name", name)
    print(f"{name}: {run.facts}, {run.seconds:.0f} s in all")
    return Sketcher.load(run.facts["model_uri"])


def _is_tidy(sketch: Sketch) -> bool:
    return sketch.point_count >= MIN_POINTS and retraced_share(sketch) < MAX_RETRACED


def _read(file: Path, limit: int | None = None) -> list[Sketch]:
    read = islice(sketch_files.read_sketches([str(file)]), limit)
    return [each.sketch.fitted(Preprocessing.margin) for each in read if isinstance(each, NamedSketch)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("hands", nargs="+", choices=traits.TRAITS)
    for folder in ("quickdraw", "new-photos", "out"):
        parser.add_argument(f"--{folder}", type=Path, required=True)
    parser.add_argument("--given", type=Path, help="a folder with HAND.ndjson, for hands that have no rule here")
    parser.add_argument("--photos", type=Path, help="photos to train with (default: none)")
    parser.add_argument("--sketches", type=int, default=300)
    parser.add_argument("--minutes", type=float, default=3)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ["PHOTO2STROKES_HOME"] = str(options.out.resolve() / "home")
    shipped = Sketcher.load()
    pixels = [shipped.read(file).pixels for file in sorted(options.new_photos.iterdir())[:NEW_PHOTOS]]
    before = shipped.model.draw(pixels, range(len(pixels)))
    for name in options.hands:
        sketches = teacher(name, options.sketches, options)
        after = trained(name, sketches, options).model.draw(pixels, range(len(pixels)))
        start, end, goal = (traits.measured(name, each) for each in (before, after, sketches))
        ink = sum(sketch.ink_length for sketch in after) / sum(sketch.ink_length for sketch in before)
        way = (end - start) / (goal - start)
        print(
            f"{name}: {start:.2f} to {end:.2f}, of {goal:.2f}: {way:.0%} of the way, with {ink:.2f} × the ink",
            flush=True,
        )
        rows = [[raster.on_paper(s.strokes, SIDE, 0.005) for s in row[:SHOWN]] for row in (sketches, before, after)]
        sheet = raster.sheet([rows[0], pixels[:SHOWN], *rows[1:]], SIDE)
        (options.out / f"{name}.png").write_bytes(raster.encode_png(sheet))


if __name__ == "__main__":
    main()
