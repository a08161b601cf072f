"""Builds the model that ships with the package, from Quick, Draw! sketches and openly licensed photos.

The stages are: pack the labelled photos, warm up the line map and the pen, and train the full objective. Each leaves
its result in --out and is skipped if that is there. Copy OUT/model to model/builtin/ only if `evaluate` prefers it.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from photo2strokes.common.errors import InputError
from photo2strokes.common.processes import in_processes, usable_cores
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.manifest import FORMAT, Manifest
from photo2strokes.data_shards.packing import sources
from photo2strokes.data_shards.packing.pack import HeldOut, pack
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.model.devices import choose_device
from photo2strokes.model.drawing import Model
from photo2strokes.model.training import loop
from photo2strokes.model.training.report import Report
from photo2strokes.model.training.settings import Settings
from tools.builtin import labels, line_maps, warm_up
from tools.builtin.sketches import tidied, worth_learning

PREPROCESSING = Preprocessing(image_size=512, max_points=256, tolerance=0.003)
VALIDATION_PHOTOS, PHOTO_SHARDS = 12, 2
SKETCHES_PER_CLASS, FACE_SHEETS = 45, 450
MINUTES = {"cuda": 5.0, "cpu": 60.0}  # of each stage
FULL_OBJECTIVE = {"learning_rate": 1.5e-3, "validations": 1}


def pack_data(quickdraw: str, photos: list[Path], out: Path) -> None:
    chosen = tidied(worth_learning(quickdraw, PREPROCESSING, SKETCHES_PER_CLASS))
    packing = str(out / "packing")
    manifest, _ = pack(sources.Source([], chosen), packing, PREPROCESSING, HeldOut(0.002, 0), overwrite=True)
    made = in_processes(partial(line_maps.records, PREPROCESSING), photos, usable_cores())
    records = [record for each in tqdm(made, "Making line maps", len(photos), mininterval=5) for record in each]
    records += in_processes(
        partial(line_maps.sheet_of_faces, PREPROCESSING, photos), range(FACE_SHEETS), usable_cores()
    )
    written = [shards.write_shard(packing, "validation", "photos", 0, records[:VALIDATION_PHOTOS])]
    for index in range(PHOTO_SHARDS):  # so few that all stay decoded in memory
        part = records[VALIDATION_PHOTOS + index :: PHOTO_SHARDS]
        written.append(shards.write_shard(packing, "train", "photos", index, part))
    replace(manifest, shards=(*manifest.shards, *written)).write()
    Path(packing).rename(out / "data")


class Progress(loop.Observer):
    def __init__(self, folder: Path) -> None:
        self.folder, self.printed = folder, -1

    def report(self, report: Report) -> None:
        if (twentieth := int(20 * report.done)) > self.printed:
            self.printed = twentieth
            metrics = ", ".join(f"{name.removeprefix('loss/')} {value:.4g}" for name, value in report.metrics.items())
            print(f"step {report.step}: {metrics}", flush=True)

    def checkpoint(self, report: Report, save: Callable[[str], None]) -> None:
        save(str(self.folder))
        print(report.metrics, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quickdraw", required=True, help="a folder of Quick, Draw! ndjson files")
    parser.add_argument("--photos", required=True, type=Path, help="a folder that holds the labelled photos")
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--minutes", type=float, help="of each stage (default: 5 on a GPU, 60 on a CPU)")
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE", help="changes to the last stage's settings")
    options = parser.parse_args()
    if not (options.out / "data" / FORMAT.file).exists():
        photos = [photo for photo in sorted(options.photos.rglob("*.jpg")) if labels.file_of(photo).exists()]
        pack_data(options.quickdraw, photos, options.out)
    manifest, start = Manifest.read(str(options.out / "data")), str(options.out / "start")
    minutes = options.minutes or MINUTES[choose_device()]
    warmed_up = partial(warm_up.warmed_up, manifest, options.out, minutes)
    lines, pen = map(Model.load, in_processes(warmed_up, warm_up.TRAINED, 2))
    lines.nets.G_S.pen = pen.nets.G_S.pen
    lines.save(start)
    given = {"recipe": "freehand", "cores": usable_cores(), "minutes": minutes} | FULL_OBJECTIVE
    settings = Settings.parse(given | dict(each.split("=", 1) for each in options.settings)).resolved(choose_device())
    progress = Progress(options.out / "checkpoint")
    model = loop.train(settings, manifest, torch.device(settings.device), progress, init_from=start)
    # That stage has loosened the hand, and looser drawings are recognised less often.
    for part in ("G_S.pen", "G_S.warp", "G_S.detail"):
        model.nets.set_submodule(part, pen.nets.get_submodule(part))
    model.save(str(options.out / "model"))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"builtin: {error}")
