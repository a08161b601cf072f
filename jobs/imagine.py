"""Imagine the photos that sketches show."""

import argparse

from photo2strokes.jobs import outputs, sketch_inputs
from photo2strokes.jobs.result import Result
from photo2strokes.model.settings import DEFAULT_NAME


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    sketch_inputs.add_arguments(parser)
    add(
        "--model",
        default=f"models:/{DEFAULT_NAME}@champion",
        help="a models:/ or runs:/ URI, or a folder (default: %(default)s)",
    )
    add("--out", metavar="PATH", required=True, help="a .png file, or a folder for one PNG a sketch")


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.data_shards import raster, storage

    sketches, files, skipped = sketch_inputs.read(options)
    targets = outputs.pictures(options.out, list(map(outputs.file_stem, sketches)), files)

    from photo2strokes.sketcher import Sketcher

    photos = Sketcher.load(options.model).model.imagine([item.sketch for item in sketches])
    for target, pixels in zip(targets, photos, strict=True):
        storage.write(target, raster.encode_png(pixels))
    facts = {"imagined": len(sketches), "out": options.out}
    return Result(f"Imagined {len(sketches)} photos to {options.out}", facts, skipped)
