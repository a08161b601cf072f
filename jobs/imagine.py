"""Imagine the photos that sketches show."""

import argparse
import re
from itertools import chain

from photo2strokes.data_shards.errors import InputError
from photo2strokes.jobs import outputs
from photo2strokes.jobs.result import Result
from photo2strokes.model.settings import DEFAULT_NAME

BATCH = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sketches", metavar="SKETCH", nargs="+", help="Quick, Draw! ndjson, SVGs, scans, or folders of them")
    add(
        "--model",
        default=f"models:/{DEFAULT_NAME}@champion",
        help="a models:/ or runs:/ URI, or a folder (default: %(default)s)",
    )
    add("--out", metavar="PATH", required=True, help="a .png file, or a folder for one PNG a sketch")


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.data_shards import raster, sources, storage

    items = list(sources.read_sketches(options.sketches))
    sketches = [item for item in items if not isinstance(item, InputError)]
    skipped = [str(item) for item in items if isinstance(item, InputError)]
    if not sketches:
        raise InputError(skipped[0])
    if outputs.is_folder(options.out):
        stems = (re.sub(r"[^\w-]", "_", item.name)[:60] or "_" for item in sketches)  # a key_id is not a path
        targets = [storage.join(options.out, name) for name in outputs.distinct_names(stems, ".png")]
    elif options.out.lower().endswith(".png") and len(sketches) == 1:
        targets = [options.out]
    else:
        raise InputError(
            f"--out {options.out}: name a folder, or a .png file for one sketch ({len(sketches)} were read)"
        )
    found = (storage.find(url, sources.SKETCH_SUFFIXES).values() for url in options.sketches)
    outputs.spare_inputs(targets, chain.from_iterable(found))

    from photo2strokes.sketcher import Sketcher

    model = Sketcher.load(options.model).model
    for start in range(0, len(sketches), BATCH):
        photos = model.imagine([item.sketch for item in sketches[start : start + BATCH]])
        for target, pixels in zip(targets[start : start + BATCH], photos, strict=True):
            storage.write(target, raster.encode_png(pixels))
    facts = {"imagined": len(sketches), "out": options.out}
    return Result(f"Imagined {len(sketches)} photos to {options.out}", facts, skipped)
