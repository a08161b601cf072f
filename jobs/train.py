"""Train a model on Ray, and register it in MLflow."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

if __name__ == "__main__":
    # Put this checkout first, so that the driver does not import an installed copy instead.
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    from photo2strokes.jobs.cli import main

    main(["train", *sys.argv[1:]])

from photo2strokes.jobs.common import run_options
from photo2strokes.jobs.common.result import Result
from photo2strokes.model.training.report import format_score
from photo2strokes.model.training.settings import Settings

add_arguments = run_options.add_arguments


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.distributed import training

    given = run_options.given(options)
    if options.resume:
        outcome = training.resume(options.resume, given)
    elif options.check:
        return run_options.check(run_options.with_data(Settings.parse(given)))
    else:
        outcome = training.start(run_options.with_data(Settings.parse(given)))
    speed = f" at {outcome.samples_per_second:.0f} samples/s" if outcome.samples_per_second else ""
    text = (
        f"Run {outcome.run_id} took {outcome.steps} steps{speed}.\n"
        f"{outcome.nearness_to_the_hand()}"
        f"Registered {outcome.model_uri}, with a validation score of {format_score(outcome.score)}. "
        + ("It is the champion." if outcome.champion else "The earlier champion stays.")
    )
    return Result(text, asdict(outcome))
