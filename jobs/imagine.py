"""Generate photos from sketches."""

import argparse
from itertools import islice

from photo2strokes.jobs.common import outputs, sketch_inputs
from photo2strokes.jobs.common.result import Result
from photo2strokes.model.training.settings import DEFAULT_NAME

SKETCHES_AT_ONCE = 1024


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    sketch_inputs.add_arguments(parser)
    add(
        "--model",
        default=f"models:/{DEFAULT_NAME}@champion",
        help="a models:/ or runs:/ URI, or a folder (default: %(default)s)",
    )
    add("--out", metavar="PATH", required=True, help="a .png file, or a folder for one PNG per sketch")
    outputs.add_overwrite(parser)


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.data_shards import raster

    inputs, files, stems = sketch_inputs.find(options)
    pictures = outputs.Pictures(options, inputs, stems)
    sketches, model = sketch_inputs.read(files, pictures), None
    while batch := list(islice(sketches, SKETCHES_AT_ONCE)):
        from photo2strokes.sketcher import Sketcher

        model = model or Sketcher.load(options.model).model
        for (output, _), pixels in zip(batch, model.imagine([item.sketch for _, item in batch]), strict=True):
            with pictures.writing(output) as file:
                file.write(raster.encode_png(pixels))
    pictures.fail_if_nothing_was_written()
    return pictures.result(f"Imagined {pictures.written} photos to {options.out}", {"imagined": pictures.written})
