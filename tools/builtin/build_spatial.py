"""Trains `builtin-spatial`, on Quick, Draw! sketches and synthetic photos painted from them.

Copy the two files that it leaves in --out to model/builtin/spatial/ only if `evaluate` shows them to be better.
"""

import argparse
import sys
from dataclasses import replace

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.data_shards.manifest import FORMAT
from photo2strokes.data_shards.packing import sources
from photo2strokes.data_shards.packing.pack import HeldOut, pack
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.distributed import training
from photo2strokes.distributed.tracking.model_source import model_folder
from photo2strokes.model.drawing import Model
from photo2strokes.model.training.settings import Settings
from tools.builtin.sketches import worth_learning

PREPROCESSING = Preprocessing()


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
        sketches = worth_learning(options.quickdraw, PREPROCESSING)
        pack(sources.Source([], sketches), data, PREPROCESSING, HeldOut(validation=0.005, test=0))
    settings = Settings(
        data=data,
        recipe="spatial",
        steps=options.steps,
        batch=8,
        size="small",
        name="builtin",
        validations=12,
        alpha=0.1,
        lambda_=100,
    )
    outcome = training.start(replace(settings, workers=options.workers, cores=options.cores))
    # With this many sketches the last checkpoint is the best; the score on 64 photos is too noisy to say so.
    with model_folder(f"runs:/{outcome.run_id}/checkpoints/last") as folder:
        Model.load(folder).save(options.out)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"builtin-spatial: {error}")
