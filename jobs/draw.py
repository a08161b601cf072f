"""Draw photos as pen strokes."""

import argparse
import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING

from photo2strokes.data_shards.errors import InputError
from photo2strokes.jobs import outputs
from photo2strokes.jobs.result import Result
from photo2strokes.model.settings import BUILTIN

if TYPE_CHECKING:
    from photo2strokes.data_shards.sketch import Sketch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photos", metavar="PHOTO_OR_DIR", nargs="+")
    add("--model", default=BUILTIN, help="a models:/ or runs:/ URI, or a folder (default: the one that ships)")
    add("--out", metavar="PATH", required=True, help="a .svg or .png file, an .ndjson file, or a folder for SVGs")
    add("--seed", metavar="N", type=int, default=0, help="another seed gives another drawing (default: 0)")
    add("--detail", metavar="D", type=float, help="from 0, a few strokes, to 1, many (default: 0.5)")
    add("--tries", metavar="N", type=int, help="how many drawings the best is chosen from (default: the model's)")
    add("--temperature", metavar="T", type=float, help="up to 2; higher is looser (default: the model's)")
    add("--device", choices=("cpu", "cuda"), help="default: cuda if there is a GPU")


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.data_shards import storage, writers
    from photo2strokes.data_shards.photo import PHOTO_SUFFIXES

    found = [item for url in options.photos for item in storage.find(url, PHOTO_SUFFIXES).items()]
    urls, stems = [url for _, url in found], [posixpath.splitext(name)[0] for name, _ in found]
    out, skipped = options.out, list[str]()
    if outputs.is_folder(out):
        targets = [storage.join(out, name) for name in outputs.distinct_names(stems, ".svg")]
    else:
        writers.for_path(out)
        targets = [out]
    outputs.spare_inputs(targets, urls)

    if targets[0].lower().endswith(".ndjson"):
        keys = outputs.distinct_names(map(posixpath.basename, stems), "")
        rows = [writers.ndjson_row(sketch.strokes, keys[index]) for index, sketch in _drawings(urls, options, skipped)]
        storage.write(out, b"".join(rows))
    elif len(targets) < len(urls):
        raise InputError(f"{out} holds one drawing, not {len(urls)}; name a folder or an .ndjson file")
    else:
        for index, sketch in _drawings(urls, options, skipped):
            sketch.save(targets[index])
    drawn = len(urls) - len(skipped)
    return Result(f"Drew {drawn} of {len(urls)} photos to {out}", {"drawn": drawn, "out": out}, skipped)


def _drawings(urls: list[str], options: argparse.Namespace, skipped: list[str]) -> Iterator[tuple[int, "Sketch"]]:
    from photo2strokes.sketcher import Sketcher

    how = {name: getattr(options, name) for name in ("seed", "detail", "tries", "temperature")}
    for index, drawn in enumerate(Sketcher.load(options.model, device=options.device).draw_all(urls, **how)):
        if isinstance(drawn, InputError):
            skipped.append(str(drawn))
        else:
            yield index, drawn
    if len(skipped) == len(urls):
        raise InputError(skipped[0])
