"""Convert sketches from any format that is read to any that is written."""

import argparse

from photo2strokes.jobs import outputs, sketch_inputs
from photo2strokes.jobs.result import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sketch_inputs.add_arguments(parser)
    outputs.add_arguments(parser)


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.data_shards.writers import PICTURES

    drawings = outputs.Drawings(options)
    items, files, skipped = sketch_inputs.read(options)
    sketches = (item.sketch.framed() if drawings.format.suffix in PICTURES else item.sketch for item in items)
    drawings.write(list(map(outputs.file_stem, items)), [item.name for item in items], files, sketches)
    return Result(
        f"Converted {len(items)} sketches to {options.out}", {"converted": len(items), "out": options.out}, skipped
    )
