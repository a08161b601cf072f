"""Runs everything that needs a GPU, without Ray or MLflow: the tests, the benchmark, and real training of each family.

    python -m benchmarks.gpu_check DATA --out DIR

DIR gets each run's model and its validation drawings, which should be checked by eye.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks import measure
from photo2strokes.common import storage
from photo2strokes.common.processes import usable_cores
from photo2strokes.data_shards import raster
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.model.drawing import Model
from photo2strokes.model.recipes import FAMILIES
from photo2strokes.model.training import loop
from photo2strokes.model.training.report import Report
from photo2strokes.model.training.settings import Settings

TESTS = ("cuda", "objective", "networks", "spatial", "loop", "recipes", "fast_paths")
PARTS = ("tests", "benchmark", "paper", "spatial", "spatial-experimental", "freehand", "freehand-experimental")


class Stopwatch(loop.Observer):
    def __init__(self) -> None:
        self.moments: list[tuple[int, float]] = [(0, time.perf_counter())]
        self.validations: list[Report] = []

    def report(self, report: Report) -> None:
        self.moments.append((report.step, time.perf_counter()))

    def checkpoint(self, report: Report, save: Callable[[str], None]) -> None:
        self.validations += [report] if report.grid is not None else []

    def steps_per_second(self) -> float:
        """Returns the rate over the second half of the run."""
        (first, began), (last, ended) = self.moments[(len(self.moments) - 1) // 2], self.moments[-1]
        return (last - first) / (ended - began)


def train(manifest: Manifest, device: str, init: str | None = None, **given: Any) -> tuple[Model, Stopwatch, float]:
    """Trains in this process, and returns the model, its timings and the samples per second."""
    settings, stopwatch = Settings(cores=min(8, usable_cores()), **given).resolved(device, 1), Stopwatch()
    model = loop.train(settings, manifest, torch.device(device), stopwatch, init_from=init)
    return model, stopwatch, settings.batch * stopwatch.steps_per_second()


def benchmark(manifest: Manifest, device: str, size: str) -> None:
    plain, _ = measure.baseline(20)
    with tempfile.TemporaryDirectory() as init:
        measure.save_paper_model_of_peoples_length(manifest, size, init)
        how = {"recipe": "paper", "size": size, "batch": measure.BATCH, "learning_rate": measure.KEEPS_ITS_LENGTH}
        model, _, ours = train(manifest, device, init, steps=400, validations=1, **how)
    print(f"plain PyTorch {plain:.0f} samples/s; photo2strokes {ours:.0f}, which is {ours / plain:.1f} ×")
    print(f"Its drawings have a median of {measure.median_drawn_points(model, manifest):.0f} points.", flush=True)


def real_training(manifest: Manifest, part: str, options: argparse.Namespace) -> None:
    recipe, _, fast = part.partition("-")
    how = {"recipe": recipe, "size": options.size, "fast": fast or "on", "minutes": options.minutes}
    model, stopwatch, speed = train(manifest, options.device, validations=4, **how)
    last = stopwatch.validations[-1]
    assert last.grid is not None
    model.save(storage.join(options.out, part))
    storage.write(storage.join(options.out, part, "drawings.png"), raster.encode_png(last.grid))
    scores = ", ".join(f"{report.score:.3f}" for report in stopwatch.validations)
    shares = ", ".join(f"{name} {value:.1%}" for name, value in last.metrics.items() if name.startswith("time_share"))
    print(f"{part}: {last.step} steps at {speed:.0f} samples/s; scores {scores}; {shares}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--out", required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--minutes", type=float, default=1.5, help="the length of each training run")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", default="full")
    options = parser.parse_args()
    manifest, failed = Manifest.read(options.data), 0
    print(torch.cuda.get_device_name() if options.device == "cuda" else "CPU", "with torch", torch.__version__)
    for part in options.parts:
        if part == "tests":  # a failing test does not stop the other parts
            tests = [str(Path(__file__).parent.parent / f"tests/unit/model/test_{name}.py") for name in TESTS]
            # Separate processes, as a failed CUDA graph capture breaks the rest of its process.
            selections = ["not test_cuda", *(f"test_cuda and {family.name}" for family in FAMILIES)]
            runs = [subprocess.Popen([sys.executable, "-m", "pytest", "-q", "-k", k, *tests]) for k in selections]
            failed |= max(abs(run.wait()) for run in runs)
        elif part == "benchmark":
            benchmark(manifest, options.device, options.size)
        else:
            real_training(manifest, part, options)
    sys.exit(failed)


if __name__ == "__main__":
    main()
