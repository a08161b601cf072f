"""The flags that `train` and `sweep` share."""

import argparse
import os
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

from photo2strokes.common.errors import InputError
from photo2strokes.jobs.common import demo_data
from photo2strokes.jobs.common.result import Result
from photo2strokes.model.training.settings import Settings, flag, public_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for setting in fields(Settings):
        default = "" if setting.default is None else f" (default: {setting.default})"
        parser.add_argument(flag(setting.name), help=setting.metadata["help"] + default)
    parser.add_argument("--config", metavar="YAML", help="any of the settings above; flags override it")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--resume", metavar="RUN", help="resume an unfinished run, by its id")
    instead.add_argument("--check", action="store_true", help="only check the nodes, the data, the storage and MLflow")


def given(
    options: argparse.Namespace, parse: Callable[[dict[str, Any]], object] = Settings.parse, own: Sequence[str] = ()
) -> dict[str, Any]:
    """Merges --config and the flags, which override it. `parse` checks the file alone, so an error can name it."""
    names = [*(public_name(setting.name) for setting in fields(Settings)), *own]
    flags = {name: value for name in names if (value := getattr(options, name)) is not None}
    from_file = _read_config(options.config, parse) if options.config else {}
    if flags.keys() & {"steps", "minutes"}:  # either flag overrides both keys in the file
        from_file = {name: value for name, value in from_file.items() if name not in ("steps", "minutes")}
    return from_file | flags


def with_data(settings: Settings) -> Settings:
    return replace(settings, data=settings.data or os.environ.get("PHOTO2STROKES_DATA") or demo_data.packed())


def check(settings: Settings) -> Result:
    from photo2strokes.distributed import training

    ready = training.check(settings)
    text = f"The code, the device, the data, the storage and MLflow are in order for {ready.description}."
    return Result(text, {"nodes": ready.devices})


def _read_config(url: str, parse: Callable[[dict[str, Any]], object]) -> dict[str, Any]:
    from photo2strokes.distributed.runs import settings_file

    values = settings_file.read(url)
    try:
        parse(values)
    except InputError as error:
        raise InputError(f"{url}: {error}") from error
    return values
