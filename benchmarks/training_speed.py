"""The parts of `make bench` that train."""

import os
import time
import timeit
from contextlib import closing
from functools import partial

import cv2
import torch

from benchmarks import measure
from benchmarks.measure import BATCH, Inputs, Ran, Rows, photo2strokes
from photo2strokes.common.processes import usable_cores
from photo2strokes.data_shards.loading.stream import TrainingStream, WorkerBatch
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.model.accelerate import has_bfloat16
from photo2strokes.model.objective import terms_of
from photo2strokes.model.recipes import RECIPES
from photo2strokes.model.training.settings import Settings
from photo2strokes.sketcher import Sketcher
from tests.support.servers import BUCKET, S3

ON_GPU = torch.cuda.is_available()
PAPER_STEPS = 14  # on a CPU; with fewer, the initial heap growth would dominate


def paper(inputs: Inputs) -> Rows:
    """Times `paper` against plain PyTorch. The baseline runs between our two runs, as machine speed drifts."""

    def train(fast: str) -> Ran:
        flags = ("--steps", 400, "--workers", 1) if ON_GPU else ("--steps", PAPER_STEPS)
        return _train_paper(inputs, "--fast", fast, *flags)

    tuned, tuned_mib = measure.baseline(20 if ON_GPU else 3, measure.TUNED_MALLOC)
    yield "plain PyTorch with the allocator tuned", f"{tuned:.1f} samples/s, {tuned_mib:.0f} MiB"
    runs = {"on a GPU": train("on")} if ON_GPU else {"in float32": train("off")}
    plain, plain_mib = measure.baseline(20 if ON_GPU else 3)
    yield "plain PyTorch", f"{plain:.1f} samples/s, {plain_mib:.0f} MiB"
    if not ON_GPU:
        if has_bfloat16(torch.device("cpu")):
            runs["with bfloat16"] = train("on")
        else:
            yield "train, with bfloat16", "unmeasured: this CPU has none"
    for name, ran in runs.items():
        yield (
            f"train, {name}",
            f"{_speed(ran):.1f} samples/s, {_speed(ran) / plain:.2f} × plain, {_speed(ran) / tuned:.2f} × tuned; "
            f"{ran.peak_mib:.0f} MiB; {_length(ran, inputs)}",
        )


def workers(inputs: Inputs) -> Rows:
    """Times one worker against two. `paper` splits a fixed batch; `spatial` has its default batch per worker."""
    spatial = (
        "train",
        "--data",
        inputs.data,
        "--recipe",
        "spatial",
        "--steps",
        60,
        "--validations",
        1,
        "--device",
        "cpu",
    )
    paper = partial(_train_paper, inputs, "--steps", PAPER_STEPS, "--device", "cpu")
    for recipe, train in {"paper": paper, "spatial": partial(photo2strokes, *spatial)}.items():
        one, two = (train("--workers", count, "--cores", 1) for count in (1, 2))
        yield (
            f"{recipe}: one one-core worker, and two",
            f"{_speed(one):.1f} and {_speed(two):.1f} samples/s, {_speed(two) / _speed(one):.2f} ×; "
            f"{one.peak_mib:.0f} and {two.peak_mib:.0f} MiB",
        )


def spatial(inputs: Inputs) -> Rows:
    """Times one validation interval of a `spatial` run, with data and checkpoints in S3.

    It validates twice, as the time shares are measured before the last checkpoint is written.
    """
    from photo2strokes.distributed.tracking import mlflow_store

    defaults = Settings(recipe="spatial").resolved()
    (folder := inputs.scratch / "s3").mkdir()
    with S3(folder) as server:
        os.environ.update(server.ready().environment)
        photo2strokes("pack", "--qmul", inputs.qmul, "--out", f"{BUCKET}/data")
        places = ("--data", f"{BUCKET}/data", "--storage", f"{BUCKET}/runs", "--name", "in-s3", "--recipe", "spatial")
        ran = photo2strokes(
            "train", *places, "--steps", int(defaults.steps) // defaults.validations, "--validations", 2
        )
        yield "train", f"{_speed(ran):.1f} samples/s, {ran.peak_mib:.0f} MiB; {_length(ran, inputs)}"
    metrics = mlflow_store.activate().get_run(ran.facts["run_id"]).data.metrics
    metrics["time_share/validation"] /= 2
    yield from ((name, f"{value:.2%}") for name, value in sorted(metrics.items()) if name.startswith("time_share"))


def loader(inputs: Inputs) -> Rows:
    """Times the loader, mostly on one core, on a set whose decoded photos stay in memory and on a larger one."""
    cv2.setNumThreads(1)
    for recipe, size, batch, steps in (("paper", "full", BATCH, 60), ("spatial", "small", 4, 150)):
        family, needs = RECIPES[recipe].family, {need for term in terms_of(RECIPES[recipe]) for need in term.needs}
        side, maker = family.presets[size].size.image, family.batch_maker()
        for name, data in (("QMUL's set", inputs.data), ("the larger set", inputs.larger_data)):
            began = time.process_time()
            stream = TrainingStream(Manifest.read(data), WorkerBatch(batch), 0, side, needs, batch_maker=maker)
            for step in range(steps):
                stream.batch(step)
            yield f"{recipe}, {name}", f"{batch * steps / (time.process_time() - began):.0f} samples/s per core"
    for cores in (1, usable_cores()):
        stream = TrainingStream(Manifest.read(inputs.data), WorkerBatch(16), 0, side, needs, batch_maker=maker)
        with closing(stream.batches(0, cores)) as batches:
            seconds = [timeit.timeit(partial(next, batches), number=count) for count in (20, 60)]
        yield f"spatial, once started, on {cores} cores", f"{16 * 60 / seconds[1]:.0f} samples/s"


def sweep(inputs: Inputs) -> Rows:
    """Measures the overhead per trial, with trials of one step."""
    flags = ("--data", inputs.data, "--size", "tiny", "--steps", 1, "--validations", 1)
    yield "train, of one step", f"{photo2strokes('train', *flags).seconds:.0f} s"
    few, many = (photo2strokes("sweep", *flags, "--trials", trials).seconds for trials in (2, 6))
    yield "2 trials and 6", f"{few:.0f} and {many:.0f} s, which is {(many - few) / 4:.0f} s per trial"


def _train_paper(inputs: Inputs, *flags: object) -> Ran:
    measure.save_paper_model_of_peoples_length(Manifest.read(inputs.data), "full", init := f"{inputs.scratch}/init")
    fixed = ("--recipe", "paper", "--size", "full", "--batch", BATCH, "--validations", 1, "--init", init)
    return photo2strokes("train", "--data", inputs.data, *fixed, "--learning-rate", measure.KEEPS_ITS_LENGTH, *flags)


def _speed(ran: Ran) -> float:
    return float(ran.facts["samples_per_second"])


def _length(ran: Ran, inputs: Inputs) -> str:
    points = measure.median_drawn_points(Sketcher.load(ran.facts["model_uri"]).model, Manifest.read(inputs.data))
    return f"median drawing {points:.0f} points"
