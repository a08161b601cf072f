"""The result that a command returns for printing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Result:
    text: str
    facts: dict[str, Any]
    """The result as `--json` prints it."""
    skipped: Sequence[str] = ()
    """Inputs that could not be used, each with its cause."""
    passed_over: Sequence[str] = ()
    """Files in an input folder that are not inputs, each with the reason."""
