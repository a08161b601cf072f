"""Draw photos as pen strokes."""

import argparse
import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING

from photo2strokes.common.errors import InputError
from photo2strokes.common.input_files import InputFiles
from photo2strokes.common.provenance import Output
from photo2strokes.jobs.common import outputs, subject_options
from photo2strokes.jobs.common.result import Result
from photo2strokes.model.builtin import BUILTIN

if TYPE_CHECKING:
    from photo2strokes.data_shards.photos.photo_files import PhotoFile
    from photo2strokes.data_shards.sketches.sketch import Sketch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photos", metavar="PHOTO_OR_DIR", nargs="+")
    add("--model", default=BUILTIN, help="a models:/ or runs:/ URI, or a folder (default: builtin)")
    outputs.add_arguments(parser)
    subject_options.add_mask(parser)
    subject_options.add_pick(parser)
    add("--seed", metavar="N", type=int, default=0, help="another seed gives another drawing (default: 0)")
    add("--detail", metavar="D", type=float, help="from 0, a few strokes, to 1, many (default: 0.5)")
    add("--tries", metavar="N", type=int, help="how many drawings the best is chosen from (default: the model's)")
    add("--temperature", metavar="T", type=float, help="up to 2; higher is looser (default: the model's)")
    add("--device", choices=("cpu", "cuda"), help="default: cuda if there is a GPU")


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.data_shards.photos.photo_files import find_photos

    inputs = InputFiles(options.out)
    photos = find_photos(inputs, options.photos, options.mask)
    stems = [posixpath.splitext(photo.name)[0] for photo in photos]
    drawings, keys = outputs.Drawings(options, inputs, stems), outputs.DistinctNames(map(posixpath.basename, stems))
    drawings.check_count(len(photos))
    planned = [
        (drawings.output(stem, photo.url), keys.take(posixpath.basename(stem)), photo)
        for stem, photo in zip(stems, photos, strict=True)
    ]
    drawings.write(_drawn([each for each in planned if drawings.claim(each[0])], options, drawings.skipped))
    return drawings.result(
        f"Drew {drawings.written} of {len(photos)} photos to {options.out}", {"drawn": drawings.written}
    )


def _drawn(
    planned: list[tuple[Output, str, "PhotoFile"]], options: argparse.Namespace, skipped: list[InputError]
) -> Iterator[tuple[Output, str, "Sketch"]]:
    """Yields each planned output and key with the photo's drawing. Unreadable photos are added to `skipped`."""
    if not planned:
        return
    from photo2strokes.common.threads import in_threads
    from photo2strokes.sketcher import Sketcher

    how = {name: getattr(options, name) for name in ("seed", "detail", "tries", "temperature", "box", "point")}
    urls, masks = [photo.url for *_, photo in planned], [photo.mask for *_, photo in planned]
    sketches = Sketcher.load(options.model, device=options.device).draw_all(urls, masks=masks, **how)
    hashes = in_threads(lambda each: each[0].input_hash(), planned, threads=2)  # prefetched, as a bucket is slow
    for (output, key, _), drawn, _ in zip(planned, sketches, hashes, strict=True):
        if isinstance(drawn, InputError):
            skipped.append(drawn)
        else:
            yield output, key, drawn
