"""Trains the model that ships with the package, on Quick, Draw! sketches and synthetic photos painted from them.

The new model is left in --out. Copy its two files to model/builtin/ only if `evaluate` shows it to be better.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.data_shards import raster
from photo2strokes.data_shards.formats.readers import sketch_files
from photo2strokes.data_shards.formats.readers.entries import NamedSketch
from photo2strokes.data_shards.manifest import FORMAT
from photo2strokes.data_shards.packing import sources
from photo2strokes.data_shards.packing.pack import HeldOut, pack
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.distributed import training
from photo2strokes.distributed.tracking.model_source import model_folder
from photo2strokes.model.drawing import Model
from photo2strokes.model.training.settings import Settings

PREPROCESSING = Preprocessing()
MIN_POINTS, MIN_STROKES, MIN_INK = 28, 3, 3.0
MAX_INK_DENSITY = 44  # line length (in page widths) per inked area (in pages); scribbles have more


def is_worth_learning(sketch: Sketch) -> bool:
    """Returns False for a few lines or a scribble, which are common as the game allows only twenty seconds."""
    if sketch.point_count < MIN_POINTS or len(sketch.strokes) < MIN_STROKES:
        return False
    kept = sketch.prepared(PREPROCESSING)
    covered = raster.ink(kept.strokes, 64).mean() / 255
    return bool(kept.point_count >= MIN_POINTS and MIN_INK < kept.ink_length < MAX_INK_DENSITY * covered)


def chosen(quickdraw: str) -> Iterator[NamedSketch | InputError]:
    return (
        s for s in sketch_files.read_sketches([quickdraw]) if isinstance(s, InputError) or is_worth_learning(s.sketch)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quickdraw", required=True, help="a folder of Quick, Draw! ndjson files")
    parser.add_argument("--out", required=True)
    parser.add_argument("--steps", type=int, default=12_000)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--cores", type=int, default=1)
    options = parser.parse_args()
    data = storage.join(options.out, "data")
    if not storage.exists(storage.join(data, FORMAT.file)):
        pack(sources.Source([], chosen(options.quickdraw)), data, PREPROCESSING, HeldOut(validation=0.005, test=0))
    settings = Settings(
        data=data, steps=options.steps, batch=8, size="small", name="builtin", validations=12, alpha=0.1, lambda_=100
    )
    outcome = training.start(replace(settings, workers=options.workers, cores=options.cores))
    # With this many sketches the last checkpoint is the best; the score on 64 photos is too noisy to say so.
    with model_folder(f"runs:/{outcome.run_id}/checkpoints/last") as folder:
        Model.load(folder).save(options.out)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"build_builtin: {error}")
