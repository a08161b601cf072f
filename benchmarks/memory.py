"""Measures the peak memory of `pack` and of a training worker, on synthetic 64 px data sets of growing size."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

SIDE = 64
TRAIN = """
import sys, torch
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.model.training import loop
from photo2strokes.model.training.settings import Settings
settings = Settings(recipe="paper", size="tiny", batch=256, steps=120, validations=1).resolved()
loop.train(settings, Manifest.read(sys.argv[1]), torch.device("cpu"), loop.Observer())
"""


def generate_data(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    (folder / "photos").mkdir()
    with (folder / "sketches.ndjson").open("w") as rows:
        for number in range(count):
            photo = np.full((SIDE, SIDE, 3), 255, np.uint8)
            corners = random.integers(0, 16, (4, 2)) + np.array([(4, 4), (44, 4), (44, 44), (4, 44)])
            cv2.fillConvexPoly(photo, corners, random.integers(0, 200, 3).tolist())
            cv2.imwrite(f"{folder}/photos/{number:06d}.png", photo)
            print(json.dumps({"drawing": random.integers(0, 255, (3, 2, 6)).tolist()}), file=rows)


def cost(*arguments: object) -> str:
    """Runs Python, and returns the peak memory of its largest process and the time taken, as text."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return f"{usage.ru_maxrss / 1024:.0f} MiB in {time.perf_counter() - began:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--samples", type=int, nargs="+", default=[10_000, 100_000], help="photos, and as many sketches"
    )
    for count in parser.parse_args().samples:
        with tempfile.TemporaryDirectory() as scratch:
            generate_data(folder := Path(scratch), count)
            inputs = ["--photos", folder / "photos", "--sketches", folder / "sketches.ndjson"]
            flags = ["--image-size", SIDE, "--max-points", 20, "--workers", os.cpu_count(), "--out", folder / "set"]
            packing = cost("-m", "photo2strokes", "pack", *inputs, *flags)
            print(f"{count} samples: pack {packing}; training {cost('-c', TRAIN, folder / 'set')}", flush=True)


if __name__ == "__main__":
    main()
