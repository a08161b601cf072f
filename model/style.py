"""The options for drawing: detail, tries and temperature."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

from photo2strokes.common.errors import InputError

MAX_TRIES = 256


@dataclass(frozen=True, kw_only=True)
class Style:
    detail: float = 0.5
    """From 0, a few strokes, to 1, many."""
    tries: int = 1
    """How many drawings the best is chosen from."""
    temperature: float = 1.0
    """The sampling temperature. Higher is looser, and 1 is the distribution that the model learnt."""

    def __post_init__(self) -> None:
        if not 0 <= self.detail <= 1:
            raise InputError(f"the detail must be from 0 to 1, not {self.detail}")
        if not isinstance(self.tries, Integral) or not 1 <= self.tries <= MAX_TRIES:
            raise InputError(f"the tries must be a whole number from 1 to {MAX_TRIES}, not {self.tries}")
        if not 0 < self.temperature <= 2:
            raise InputError(f"the temperature must be above 0 and at most 2, not {self.temperature}")

    def but(self, **changes: Any) -> Self:
        """Returns a copy with the given changes, ignoring those that are None."""
        return replace(self, **{name: value for name, value in changes.items() if value is not None})
