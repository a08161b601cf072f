"""Convert sketches between file formats."""

import argparse

from photo2strokes.jobs.common import outputs, sketch_inputs
from photo2strokes.jobs.common.result import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sketch_inputs.add_arguments(parser)
    parser.add_argument("--split", action="store_true", help="cut each page into the separate drawings that it holds")
    outputs.add_arguments(parser)


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.data_shards.formats.writers.drawing_format import PICTURES

    inputs, files, stems = sketch_inputs.find(options)
    drawings = outputs.Drawings(options, inputs, stems)
    drawings.write(
        (output, item.name, item.sketch.framed() if drawings.suffix in PICTURES else item.sketch)
        for output, item in sketch_inputs.read(files, drawings, split=options.split)
    )
    return drawings.result(f"Converted {drawings.written} sketches to {options.out}", {"converted": drawings.written})
