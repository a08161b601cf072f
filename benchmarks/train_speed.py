"""Training speed of `paper` at `full`, beside plain_step.py, on one GPU.

    python benchmarks/train_speed.py DATA [--steps N]

The product is the real loop, reading and augmenting the shards of DATA. Ray and MLflow take no part in
a step and are left out, so this also runs where they are not installed.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import torch

from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.model import loop
from photo2strokes.model.report import Report
from photo2strokes.model.settings import Settings

BATCH = 100


class Stopwatch(loop.Observer):
    def __init__(self) -> None:
        self.moments: list[tuple[int, float]] = []

    def report(self, report: Report) -> None:
        self.moments.append((report.step, time.perf_counter()))

    def samples_per_second(self) -> float:
        """Over the second half of the run."""
        (first, began), (last, ended) = self.moments[(len(self.moments) - 1) // 2], self.moments[-1]
        return BATCH * (last - first) / (ended - began)


def baseline(device: str, steps: int) -> float:
    command = [
        sys.executable,
        str(Path(__file__).with_name("plain_step.py")),
        "--device",
        device,
        "--steps",
        str(steps),
    ]
    clean = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    output = subprocess.run(command, env=clean, check=True, capture_output=True, text=True).stdout
    return float(re.findall(r"([\d.]+) samples/s", output)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--steps", type=int, default=600)
    options = parser.parse_args()
    plain = baseline("cuda", 20)
    settings = Settings(recipe="paper", steps=options.steps, batch=BATCH, size="full", validations=1).completed(
        "cuda", 1
    )
    stopwatch = Stopwatch()
    loop.train(settings, Manifest.read(options.data), torch.device("cuda"), stopwatch)
    ours = stopwatch.samples_per_second()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, batch {BATCH}")
    print(f"plain PyTorch   {plain:8.0f} samples/s")
    print(f"photo2strokes   {ours:8.0f} samples/s   {ours / plain:.1f} ×   (always all 128 drawing steps)")


if __name__ == "__main__":
    main()
