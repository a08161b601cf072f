"""Draw photos as pen strokes."""

import argparse
import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING

from photo2strokes.data_shards.errors import InputError
from photo2strokes.jobs import outputs
from photo2strokes.jobs.result import Result
from photo2strokes.model.settings import AUTO_MASK, BUILTIN

if TYPE_CHECKING:
    from photo2strokes.data_shards.sketch import Sketch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photos", metavar="PHOTO_OR_DIR", nargs="+")
    add("--model", default=BUILTIN, help="a models:/ or runs:/ URI, or a folder (default: the one that ships)")
    outputs.add_arguments(parser)
    add(
        "--mask",
        metavar="PATH",
        help="an image in which the object is white; a folder of them, named as the photos; "
        f"or {AUTO_MASK}, for clutter, which downloads a network of 88 MB once",
    )
    add("--seed", metavar="N", type=int, default=0, help="another seed gives another drawing (default: 0)")
    add("--detail", metavar="D", type=float, help="from 0, a few strokes, to 1, many (default: 0.5)")
    add("--tries", metavar="N", type=int, help="how many drawings the best is chosen from (default: the model's)")
    add("--temperature", metavar="T", type=float, help="up to 2; higher is looser (default: the model's)")
    add("--device", choices=("cpu", "cuda"), help="default: cuda if there is a GPU")


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.data_shards.photo_files import find_photos

    is_auto = options.mask == AUTO_MASK
    photos, skipped = find_photos(options.photos, None if is_auto else options.mask), list[str]()
    urls, masks = [photo.url for photo in photos], [AUTO_MASK if is_auto else photo.mask for photo in photos]
    stems = [posixpath.splitext(photo.name)[0] for photo in photos]
    keys = outputs.distinct_names(map(posixpath.basename, stems), "")
    outputs.Drawings(options).write(
        stems, keys, [*urls, *filter(None, (photo.mask for photo in photos))], _drawings(urls, masks, options, skipped)
    )
    drawn = len(urls) - len(skipped)
    return Result(f"Drew {drawn} of {len(urls)} photos to {options.out}", {"drawn": drawn, "out": options.out}, skipped)


def _drawings(
    urls: list[str], masks: list[str | None], options: argparse.Namespace, skipped: list[str]
) -> Iterator["Sketch | None"]:
    from photo2strokes.sketcher import Sketcher

    how = {name: getattr(options, name) for name in ("seed", "detail", "tries", "temperature")}
    for drawn in Sketcher.load(options.model, device=options.device).draw_all(urls, masks=masks, **how):
        skipped += [str(drawn)] if isinstance(drawn, InputError) else []
        yield None if isinstance(drawn, InputError) else drawn
    if len(skipped) == len(urls):
        raise InputError(skipped[0])
