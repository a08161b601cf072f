"""The entry point of `photo2strokes COMMAND`."""

import argparse
import json
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import NoReturn

from photo2strokes import __version__
from photo2strokes.common import retry
from photo2strokes.common.errors import (
    InputError,
    OutageError,
    TrainingError,
    is_full_disk,
    is_out_of_memory,
    without_secrets,
)
from photo2strokes.jobs import convert, demo, draw, evaluate, imagine, inspect_data, mask, pack, sweep, train

# A file called inspect.py would hide the standard library's from `python jobs/train.py`.
COMMANDS = {
    "pack": pack,
    "inspect": inspect_data,
    "train": train,
    "sweep": sweep,
    "evaluate": evaluate,
    "draw": draw,
    "mask": mask,
    "imagine": imagine,
    "convert": convert,
    "demo": demo,
}
MAX_LISTED = 20  # how many passed-over files are listed by name


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _fail(f"{message} (see {self.prog} --help)", 2)


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="photo2strokes", description="Learns to draw photos as pen strokes.")
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print the result as one JSON object")
    return top


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs a command, and exits with 0 (done), 1 (failed or partly done), 2 (bad input) or 130 (interrupted)."""
    options = parser().parse_args(arguments)
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # its own default waits for minutes
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "60")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")  # the URL may hold a password
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # pictures are small, and its threads spin on busy cores
    sys.excepthook = lambda *error: sys.stderr.write(without_secrets("".join(traceback.format_exception(*error))))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with redirect_stdout(sys.stderr):  # libraries print too, and stdout is only for the result
            result = COMMANDS[options.command].run(options)
    except InputError as error:
        _fail(str(error), 2)
    except (TrainingError, OutageError) as error:
        _fail(str(error), 1)
    except KeyboardInterrupt:
        _fail("interrupted", 130)
    except Exception as error:
        if is_full_disk(error):
            _fail(f"the disk is full: {error}", 2)
        if is_out_of_memory(error):
            _fail(": ".join([*getattr(error, "__notes__", [])[:1], "there is not enough memory"]), 1)
        raise
    finally:
        retry.cancelled.set()
    skipped, passed_over = (list(map(without_secrets, each)) for each in (result.skipped, result.passed_over))
    if passed_over:
        _name_passed_over(passed_over)
    for problem in skipped:
        print(f"photo2strokes: skipped {problem}", file=sys.stderr)
    print(json.dumps({**result.facts, "skipped": skipped, "passed_over": passed_over}) if options.json else result.text)
    sys.exit(1 if result.skipped else 0)


def _name_passed_over(files: Sequence[str]) -> None:
    lines = [f"photo2strokes: passed over {len(files)} in the input folders:", *files[:MAX_LISTED]]
    if len(files) > MAX_LISTED:
        lines.append(f"and {len(files) - MAX_LISTED} more, which --json lists")
    print(*lines, sep="\n  ", file=sys.stderr)


def _fail(message: str, status: int) -> NoReturn:
    print("photo2strokes: error:", without_secrets(" ".join(message.splitlines())), file=sys.stderr)
    sys.exit(status)
