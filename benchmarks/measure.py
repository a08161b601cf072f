"""What the benchmarks share: running a command, the baseline, and a `paper` model with human-length drawings."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
import torch

from photo2strokes.data_shards import shards
from photo2strokes.data_shards.formats.writers import drawing_format
from photo2strokes.data_shards.loading.stream import TrainingStream, WorkerBatch
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.model.drawing import Model
from photo2strokes.model.model_config import ModelConfig
from photo2strokes.model.networks import Stroke5Networks, from_pixels
from photo2strokes.model.paper.sketch_networks import lengths_of

BATCH = 100
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "20000000000"}
KEEPS_ITS_LENGTH = 1e-7  # a learning rate too low to change the drawings' length; a step costs the same


Rows = Iterator[tuple[str, str]]
"""What was measured, and the figure."""


@dataclass(frozen=True)
class Inputs:
    qmul: Path
    photos: Path
    scratch: Path

    @cached_property
    def data(self) -> str:
        return str(photo2strokes("pack", "--qmul", self.qmul, "--out", self.scratch / "data").facts["url"])

    @cached_property
    def sketches(self) -> Path:
        sketches = shards.read_sketches(Manifest.read(self.data), "train")
        rows = (drawing_format.ndjson_row(sketch.strokes, str(number)) for number, sketch in enumerate(sketches))
        (file := self.scratch / "sketches.ndjson").write_bytes(b"".join(rows))
        return file

    @cached_property
    def larger_data(self) -> str:
        flags = ("--photos", self.photos, "--sketches", self.sketches, "--out", self.scratch / "larger")
        return str(photo2strokes("pack", *flags).facts["url"])


@dataclass(frozen=True)
class Ran:
    out: str
    seconds: float
    peak_mib: float
    """The peak memory of the largest process that the command started."""

    @property
    def facts(self) -> dict[str, Any]:
        return dict(json.loads(self.out))


def python(*arguments: object, environment: Mapping[str, str] | None = None, status: int = 0) -> Ran:
    """Runs Python, and measures its time and peak memory. Allocator variables are unset unless they are given."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "GLIBC_"))}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        command, began, peak = [sys.executable, *map(str, arguments)], time.perf_counter(), 0
        process = subprocess.Popen(command, stdout=out, stderr=err, env=clean | dict(environment or {}))
        with ThreadPoolExecutor(1) as waiter:
            ended = waiter.submit(process.wait)
            while not wait([ended], timeout=1).done:
                with suppress(psutil.Error, OSError):  # a process may end at any moment
                    family = psutil.Process(process.pid).children(recursive=True)
                    peak = max(peak, _peak_kib(process.pid), *(_peak_kib(child.pid) for child in family))
        seconds = time.perf_counter() - began
        out.seek(0)
        err.seek(0)
        if ended.result() != status:
            sys.exit(f"{' '.join(command)} failed:\n{err.read()}")
        return Ran(out.read(), seconds, peak / 1024)


def photo2strokes(*arguments: object) -> Ran:
    return python("-m", "photo2strokes", *arguments, "--json")


def _peak_kib(process: int) -> int:
    return sum(map(int, re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())))


def median_seconds(function: Callable[[], object], times: int) -> float:
    return statistics.median(timeit.repeat(function, number=1, repeat=times))


def baseline(steps: int, environment: Mapping[str, str] | None = None) -> tuple[float, float]:
    """Runs plain_step.py, and returns its samples per second and peak MiB."""
    ran = python(Path(__file__).with_name("plain_step.py"), "--steps", steps, environment=environment)
    return float(re.findall(r"([\d.]+) samples/s", ran.out)[0]), ran.peak_mib


def save_paper_model_of_peoples_length(manifest: Manifest, size: str, folder: str) -> None:
    """Saves an untrained `paper` model biased to draw people's median number of points, instead of only a few."""
    people = statistics.median(sketch.point_count for sketch in shards.read_sketches(manifest, "train"))
    config = ModelConfig.untrained("paper", size, manifest.preprocessing)
    nets, chance = Model.untrained(config, seed=0).nets, 1 - 0.5 ** (1 / people)
    nets.G_S.get_parameter("head.bias").data[:3] = torch.tensor([(1 - chance) / 2, (1 - chance) / 2, chance]).log()
    Model(replace(config, learnt=tuple(name for name, _ in nets.named_children())), nets).save(folder)


@torch.no_grad()
def median_drawn_points(model: Model, manifest: Manifest) -> float:
    """Returns the median number of points in the drawings that a training step generates."""
    nets, size, maker = model.nets, model.config.size.image, model.config.family.batch_maker()
    assert isinstance(nets, Stroke5Networks)
    photos = TrainingStream(manifest, WorkerBatch(BATCH), 0, size, {"photos"}, batch_maker=maker).batch(0)["photos"]
    latents = nets.translate(from_pixels(torch.from_numpy(photos).to(nets.device)))
    drawn = nets.fakes(latents, nets.seeded_noise(range(BATCH), manifest.preprocessing.max_points))
    return float(lengths_of(drawn).median())
