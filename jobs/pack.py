"""Make a data set from photos and sketches."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

if __name__ == "__main__":
    # Put this checkout first, so that the driver does not import an installed copy instead.
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    from photo2strokes.jobs.cli import main

    main(["pack", *sys.argv[1:]])

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.data_shards.photos import AUTO_MASK, NO_MASK
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.jobs.common import sketch_inputs, subject_options
from photo2strokes.jobs.common.result import Result
from photo2strokes.jobs.inspect_data import describe_counts
from photo2strokes.model.masks import find_subject
from photo2strokes.model.training.settings import COUNT, checked


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--qmul", metavar="DIR", help="ChairV2 or ShoeV2, as distributed")
    source.add_argument("--sketches", metavar="URL", nargs="+", help=sketch_inputs.HELP)
    add("--photos", metavar="URL", help="a folder of photos; they need not show what the sketches show")
    subject_options.add_mask(parser)
    subject_options.add_pick(parser)
    add(
        "--pairs",
        metavar="CSV",
        help="columns `sketch` (a key_id, or a path without its suffix) and `photo` (a path in the folder)",
    )
    add("--out", metavar="URL", required=True, help="a folder or bucket prefix")
    add("--overwrite", action="store_true", help="replace the data set that is there")
    add("--validation", metavar="F", type=float, default=0.1, help="validation fraction (default: %(default)s)")
    add("--test", metavar="F", type=float, help="test fraction (default: 0.1)")
    add("--max-points", metavar="N", type=int, default=Preprocessing.max_points, help="default: %(default)s")
    add("--image-size", metavar="N", type=int, default=Preprocessing.image_size, help="default: %(default)s")
    add("--workers", metavar="N", help="Ray tasks at a time, or 1 for no Ray (default: Ray for long work on a cluster)")


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.data_shards.packing import sources
    from photo2strokes.data_shards.photos.pick import Pick

    preprocessing = Preprocessing(options.image_size, options.max_points)
    workers = None if options.workers is None else checked("workers", COUNT, options.workers)
    if options.qmul and (options.photos or options.pairs or options.test is not None):
        raise InputError("--qmul brings its own photos, pairs and test split")
    for name in ("pairs", "mask", "box", "point"):
        if getattr(options, name) and not options.photos:
            raise InputError(f"--{name} needs --photos")
    source = (
        sources.from_qmul(options.qmul)
        if options.qmul
        else sources.from_files(options.photos, options.sketches, options.pairs, options.mask)
    )
    source = replace(source, pick=Pick.of(options.box, options.point), find_subject=find_subject)
    masks = None if options.mask in (AUTO_MASK, NO_MASK) else options.mask

    from photo2strokes.data_shards.packing.pack import HeldOut, pack
    from photo2strokes.distributed.packing import PackingPool

    held_out = HeldOut(options.validation, HeldOut.test if options.test is None else options.test)
    out, inputs = (
        storage.absolute(options.out),
        filter(None, [options.qmul, options.photos, masks, *(options.sketches or ())]),
    )
    storage.check_writable(out)
    with PackingPool(workers, inputs) as packers:
        manifest, report = pack(source, out, preprocessing, held_out, overwrite=options.overwrite, spread=packers)
    cost = report.simplifying
    ink_lost = 1 - cost.ink_kept / cost.ink_read if cost.ink_read else 0.0
    simplifying = {
        "points_read": cost.points_read,
        "points_kept": cost.points_kept,
        "ink_lost": ink_lost,
        "coarsened": cost.coarsened,
    }
    text = (
        f"Packed {manifest.url}\n{describe_counts(manifest)}\n"
        f"Simplifying kept {cost.points_kept} of {cost.points_read} points and lost {ink_lost:.1%} of the ink; "
        f"{cost.coarsened} sketches were made coarser to fit {preprocessing.max_points} points.\n"
        f"Exact duplicates left out: {report.duplicates}"
    )
    facts = {"url": manifest.url, "hash": manifest.hash, "counts": manifest.counts(), "duplicates": report.duplicates}
    return Result(text, facts | {"simplifying": simplifying}, report.skipped, source.inputs.passed_over)
