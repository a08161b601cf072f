"""Runs everything that needs a GPU, without Ray or MLflow: the tests, the speeds, drawing, and real training.

    python -m benchmarks.gpu_check DATA --out DIR

DIR gets each run's model and its validation drawings, which should be checked by eye.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from benchmarks import measure
from photo2strokes.common import storage
from photo2strokes.common.processes import usable_cores
from photo2strokes.data_shards import raster, shards
from photo2strokes.data_shards.loading.stream import TrainingStream, WorkerBatch
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.model.builtin import BUILTIN, BUILTIN_FOLDERS
from photo2strokes.model.drawing import Model
from photo2strokes.model.evaluation.geometry import edge_distance
from photo2strokes.model.model_config import ModelConfig
from photo2strokes.model.objective import Objective, Weights, terms_of
from photo2strokes.model.recipes import FAMILIES, RECIPES
from photo2strokes.model.training import loop
from photo2strokes.model.training.report import Report
from photo2strokes.model.training.settings import Settings
from photo2strokes.model.training.step import Stepper

TESTS = ("cuda", "objective", "networks", "spatial", "loop", "recipes", "fast_paths")
PARTS = ("tests", "drawing", "step", "benchmark", "freehand", "spatial", "paper")
STEP_BATCH, TIMED_STEPS, DRAWN_PHOTOS = 8, 20, 12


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


def step_speed(manifest: Manifest, device: str) -> None:
    """Times the default recipe's step against its own plain eager form, on batches that are already made."""
    settings, rows = Settings().resolved(device), WorkerBatch(STEP_BATCH)
    objective = Objective(terms_of(RECIPES[settings.recipe]), Weights(settings.alpha, settings.lambda_, settings.gamma))
    config = ModelConfig.read(BUILTIN_FOLDERS[BUILTIN])
    stream = TrainingStream(
        manifest, rows, 0, config.size.image, objective.needs, batch_maker=config.family.batch_maker()
    )
    batches = [{name: torch.from_numpy(array) for name, array in stream.batch(step).items()} for step in range(4)]
    rates = []
    for fast in ("off", "experimental"):
        stepper = Stepper(Model.load(BUILTIN_FOLDERS[BUILTIN]).nets.to(device), objective, rows, 0, fast=fast)
        for steps in (len(batches), TIMED_STEPS):  # the first pass compiles
            began = time.perf_counter()
            torch.stack([stepper.step(batches[step % len(batches)], step, 1e-5) for step in range(steps)]).cpu()
        rates.append(STEP_BATCH * TIMED_STEPS / (time.perf_counter() - began))
    plain, ours = rates
    print(f"{settings.recipe}'s step: plain {plain:.0f} samples/s; fast {ours:.0f}, {ours / plain:.1f} ×", flush=True)


def draws_alike(manifest: Manifest, device: str) -> bool:
    """Times `builtin`'s drawing, and returns whether it lies as near the photos' edges as on the CPU."""
    photos = [photo.pixels for photo in islice(shards.read_photos(manifest, "validation"), DRAWN_PHOTOS)]
    distances = []
    for place in ("cpu", device):
        model = Model.load(BUILTIN_FOLDERS[BUILTIN]).only_for_drawing(place)
        model.draw(photos[:1], [0])
        began = time.perf_counter()
        drawn = [model.draw([photo], [0])[0] for photo in photos]
        each = (time.perf_counter() - began) / len(photos)
        distances.append(fmean(map(edge_distance, drawn, photos)))
        print(f"drawing on {place}: {1000 * each:.0f} ms a photo, {distances[-1]:.2%} from the edges", flush=True)
    return distances[1] < 1.1 * distances[0]


def real_training(manifest: Manifest, part: str, options: argparse.Namespace) -> None:
    how = {"recipe": part, "fast": options.fast, "minutes": options.minutes}
    model, stopwatch, speed = train(manifest, options.device, validations=2, **how)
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
    parser.add_argument("--minutes", type=float, default=0.5, help="the length of each training run")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", default="full", help="of `paper` in the benchmark")
    parser.add_argument("--fast", default="on")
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
        elif part == "drawing":
            failed |= not draws_alike(manifest, options.device)
        elif part == "step":
            step_speed(manifest, options.device)
        elif part == "benchmark":
            benchmark(manifest, options.device, options.size)
        else:
            real_training(manifest, part, options)
    sys.exit(failed)


if __name__ == "__main__":
    main()
