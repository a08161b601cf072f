"""Search α, λ and γ with Ray Tune, and register the best model."""

import argparse
import shlex
import sys
from dataclasses import asdict
from pathlib import Path

if __name__ == "__main__":
    # Put this checkout first, so that the driver does not import an installed copy instead.
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    from photo2strokes.jobs.cli import main

    main(["sweep", *sys.argv[1:]])

from photo2strokes.distributed.sweep.search import DEFAULT_AT_ONCE, DEFAULT_RANGE_FACTOR, DEFAULT_TRIALS, Search
from photo2strokes.jobs.common import run_options
from photo2strokes.jobs.common.result import Result
from photo2strokes.model.training.report import format_score
from photo2strokes.model.training.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "--alpha, --lambda, --gamma and --learning-rate take a range LOW:HIGH to search, or a fixed number. "
        f"By default α, λ and γ are searched from 1/{DEFAULT_RANGE_FACTOR} to {DEFAULT_RANGE_FACTOR} "
        "times their defaults, and each trial has one worker."
    )
    parser.add_argument("--trials", metavar="N", help=f"how many runs to try (default: {DEFAULT_TRIALS})")
    parser.add_argument("--at-once", metavar="N", help=f"how many at a time, if they fit (default: {DEFAULT_AT_ONCE})")
    run_options.add_arguments(parser)


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.distributed.sweep import sweeping

    given = run_options.given(options, lambda values: Settings.parse(Search.split(values)[1]), ("trials", "at_once"))
    search, shared = Search.split(given)
    if options.resume:
        outcome = sweeping.resume(options.resume, given)
    elif options.check:
        return run_options.check(run_options.with_data(Settings.parse(shared)))
    else:
        search.check()
        outcome = sweeping.start(search, run_options.with_data(Settings.parse(shared)))
    rows = [
        f"{trial}: {trial.state} at step {trial.steps}"
        + (f", {trial.error}" if trial.error else "" if trial.score is None else f", score {format_score(trial.score)}")
        for trial in outcome.trials
    ]
    text = "\n".join(rows) + (
        f"\nTrial {outcome.best.number} won, and is registered as {outcome.model_uri}. "
        + ("It is the champion." if outcome.champion else "The earlier champion stays.")
        + f"\nScores against weights: {outcome.plot}"
        + f"\nTo train with its settings: photo2strokes train --config {shlex.quote(outcome.config)}"
    )
    return Result(text, asdict(outcome))
