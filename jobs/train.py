"""Train a model on Ray, and register it in MLflow."""

import argparse
import os
import sys
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

if __name__ == "__main__":
    # The checkout must come before any installed copy, or the driver could run other code than this.
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    from photo2strokes.jobs.cli import main

    main(["train", *sys.argv[1:]])

from photo2strokes.data_shards.errors import InputError
from photo2strokes.jobs import demo
from photo2strokes.jobs.result import Result
from photo2strokes.model.settings import Settings, flag, public_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for setting in fields(Settings):
        default = "" if setting.default is None else f" (default: {setting.default})"
        parser.add_argument(flag(setting.name), help=setting.metadata["help"] + default)
    parser.add_argument("--config", metavar="YAML", help="any of the settings above; flags win over it")
    parser.add_argument("--resume", metavar="RUN", help="go on with an unfinished run, by its id")


def run(options: argparse.Namespace) -> Result:
    from photo2strokes.distributed import training

    given = _given_settings(options)
    if options.resume:
        outcome = training.resume(options.resume, given)
    else:
        settings = Settings.parse(given)
        outcome = training.start(
            replace(settings, data=settings.data or os.environ.get("PHOTO2STROKES_DATA") or demo.data_set())
        )
    speed = f" at {outcome.samples_per_second:.0f} samples/s" if outcome.samples_per_second else ""
    text = (
        f"Run {outcome.run_id} took {outcome.steps} steps{speed}.\n"
        f"Registered {outcome.model_uri}, with a validation score of {outcome.score:.3g}. "
        + ("It is the champion." if outcome.champion else "The earlier champion stays.")
    )
    return Result(text, asdict(outcome))


def _given_settings(options: argparse.Namespace) -> dict[str, Any]:
    names = [public_name(setting.name) for setting in fields(Settings)]
    flags = {name: value for name in names if (value := getattr(options, name)) is not None}
    from_file = _read_config(options.config) if options.config else {}
    if flags.keys() & {"steps", "minutes"}:  # either replaces the file's length of the run
        from_file = {name: value for name, value in from_file.items() if name not in ("steps", "minutes")}
    return from_file | flags


def _read_config(url: str) -> dict[str, Any]:
    import yaml

    from photo2strokes.data_shards import storage

    with storage.blame(url, yaml.YAMLError):
        # Values stay text, like flags: YAML's own typing reads `name: 007` as 7.
        content = yaml.load(storage.read(url), yaml.BaseLoader) or {}
    if not isinstance(content, dict):
        raise InputError(f"{url}: expected lines of `setting: value`")
    values = {name.replace("-", "_"): value for name, value in content.items() if value not in ("", "null", "~")}
    try:
        Settings.parse(values)
    except InputError as error:
        raise InputError(f"{url}: {error}") from error
    return values
