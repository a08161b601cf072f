"""What a command hands back to be printed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Result:
    text: str
    facts: dict[str, Any]
    """The same, for `--json`."""
    skipped: Sequence[str] = ()
    """Inputs that could not be used, each with its cause."""
    passed_over: Sequence[str] = ()
    """Files in an input folder that are no inputs, each with the reason."""
