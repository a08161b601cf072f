"""Builds the model that ships with the package, from Quick, Draw! sketches and openly licensed photos.

Each stage leaves its result in --out and is skipped if that is there, so the labels can be made on one machine and
the model trained on another. Copy OUT/model to model/builtin/ only if `evaluate` shows it to be better.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from tqdm import tqdm

from photo2strokes.common.errors import InputError
from photo2strokes.common.processes import in_processes, usable_cores
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.manifest import FORMAT, Manifest
from photo2strokes.data_shards.packing import sources
from photo2strokes.data_shards.packing.pack import HeldOut, pack
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.model.devices import choose_device
from photo2strokes.model.masks.patches import GRID, PatchEncoder
from photo2strokes.model.masks.segmenter import Segmenter
from photo2strokes.model.masks.subject import SubjectFinder
from photo2strokes.model.training import loop
from photo2strokes.model.training.report import Report
from photo2strokes.model.training.settings import Settings
from tools.builtin import labels, line_maps
from tools.builtin.sketches import worth_learning

PREPROCESSING = Preprocessing(image_size=512, max_points=256, tolerance=0.003)
HELD_OUT = Path(__file__).with_name("held_out.txt")  # people and pets, kept for judging faces
VALIDATION_PHOTOS, PHOTO_SHARDS = 12, 2
SKETCHES_PER_CLASS = 70


def label(photos: list[Path], folder: Path) -> None:
    if not (missing := [photo for photo in photos if not (folder / f"{photo.stem}.npz").exists()]):
        return
    folder.mkdir(parents=True, exist_ok=True)
    sam, encoder = Segmenter(), PatchEncoder()
    finder = SubjectFinder(sam)
    for photo in tqdm(missing, "Labelling"):
        pixels = np.asarray(ImageOps.exif_transpose(Image.open(photo)).convert("RGB"))
        embedding, patches = sam.embed(pixels), encoder(pixels)
        segments = labels.all_segments(sam, embedding, labels.prompts(pixels, patches))
        attention = patches.attention.mean(1).view(GRID, GRID).numpy()
        subject = finder.settled(embedding, finder.rough(patches)[0])
        labels.labels_of(segments, attention, subject).write(folder / f"{photo.stem}.npz")


def pack_data(quickdraw: str, photos: list[Path], out: Path) -> None:
    chosen = worth_learning(quickdraw, PREPROCESSING, SKETCHES_PER_CLASS)
    packing = str(out / "packing")
    manifest, _ = pack(sources.Source([], chosen), packing, PREPROCESSING, HeldOut(0.002, 0), overwrite=True)
    files = [(photo, out / "labels" / f"{photo.stem}.npz") for photo in photos]
    made = in_processes(partial(line_maps.records, PREPROCESSING), files, usable_cores())
    records = [record for each in tqdm(made, "Making line maps", len(files), mininterval=5) for record in each]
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
    parser.add_argument("--photos", required=True, type=Path, nargs="+", help="folders of photos")
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("settings", nargs="*", metavar="NAME=VALUE", help="changes to the training settings")
    options = parser.parse_args()
    held_out = HELD_OUT.read_text().split()
    photos = [photo for folder in options.photos for photo in sorted(folder.iterdir()) if photo.stem not in held_out]
    if not (options.out / "data" / FORMAT.file).exists():
        label(photos, options.out / "labels")
        pack_data(options.quickdraw, photos, options.out)
    given = {"recipe": "freehand", "size": "small", "batch": 32, "validations": 1, "cores": usable_cores()}
    given |= dict(setting.split("=", 1) for setting in options.settings)
    given |= {} if "minutes" in given or "steps" in given else {"steps": 10_000}
    settings, manifest = Settings.parse(given).resolved(choose_device(None)), Manifest.read(str(options.out / "data"))
    progress = Progress(options.out / "checkpoint")
    model = loop.train(settings, manifest, torch.device(settings.device), progress, init_from=settings.init)
    model.save(str(options.out / "model"))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"builtin: {error}")
