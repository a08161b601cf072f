"""Verify a data set, count it, and show it as the model sees it."""

import argparse
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.common.provenance import Output
from photo2strokes.jobs.common import outputs
from photo2strokes.jobs.common.result import Result

if TYPE_CHECKING:
    from photo2strokes.data_shards.manifest import Manifest

SHEET_COLUMNS, SHEET_BLOCKS, SHEET_SIDE = 12, 2, 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="URL", help="a packed data set")
    parser.add_argument("--sheet", metavar="PNG", help="write rows of training photos, their edges, and sketches")
    outputs.add_overwrite(parser)


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.data_shards.manifest import Manifest

    manifest = Manifest.read(storage.absolute(options.data))
    if options.sheet and not options.sheet.lower().endswith(".png"):
        raise InputError(f"--sheet {options.sheet}: the name must end in .png")
    if sheet := options.sheet and Output(options.sheet, overwrite=options.overwrite):
        sheet.check()
    medians = _verify_and_measure(manifest)
    lines = [f"{manifest.url}: all {len(manifest.shards)} shards match the manifest", describe_counts(manifest)]
    lines += [f"Median of {kind}: {m['strokes']:g} strokes, {m['points']:g} points" for kind, m in medians.items()]
    lines.append(f"Hash: {manifest.hash}")
    if sheet:
        sheet.write(_sheet(manifest))
        lines.append(f"Sheet: {options.sheet}")
    facts = {"url": manifest.url, "hash": manifest.hash, "counts": manifest.counts(), "medians": medians}
    return Result("\n".join(lines), facts | {"preprocessing": asdict(manifest.preprocessing)})


def describe_counts(manifest: "Manifest") -> str:
    rows = [("", "photos", "sketches", "links"), *((s, *c.values()) for s, c in manifest.counts().items())]
    return "\n".join("{:<12}{:>10}{:>10}{:>10}".format(*row) for row in rows)


def _verify_and_measure(manifest: "Manifest") -> dict[str, dict[str, float]]:
    import numpy as np

    from photo2strokes.data_shards import shards

    sizes: dict[str, list[tuple[float, int]]] = {"sketches": [], "edges": []}
    for shard in manifest.shards:
        for record in shards.read_shard(manifest, shard):
            for label, member in (("sketches", "strokes.npy"), ("edges", "edges.npy")):
                if member in record:
                    rows = shards.unpack_rows(record[member])
                    sizes[label].append((rows[:, 2].sum(), len(rows)))
    return {k: dict(zip(("strokes", "points"), np.median(v, 0).tolist(), strict=True)) for k, v in sizes.items() if v}


def _sheet(manifest: "Manifest") -> bytes:
    from photo2strokes.data_shards import raster, shards

    photos, sketches = shards.read_photos(manifest, "train"), shards.read_sketches(manifest, "train")
    rows = []
    for _ in range(SHEET_BLOCKS):
        block = list(islice(photos, SHEET_COLUMNS))
        rows.append([photo.pixels for photo in block])
        for drawings in ([photo.edges for photo in block], islice(sketches, SHEET_COLUMNS)):
            rows.append([raster.on_paper(drawing.strokes, SHEET_SIDE) for drawing in drawings])
    return raster.encode_png(raster.sheet([row for row in rows if row], SHEET_SIDE))
