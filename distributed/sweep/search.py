"""A sweep's search space and number of trials."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Self

from photo2strokes.common.errors import InputError
from photo2strokes.model.training.settings import COUNT, ResolvedSettings, Settings, checked, flag

WEIGHTS = ("alpha", "lambda", "gamma")
SEARCHABLE = (*WEIGHTS, "learning_rate")
DEFAULT_TRIALS, DEFAULT_AT_ONCE = 12, 8
FEWEST_SPREAD = 6  # the minimum number of start-up trials before TPE takes over
DEFAULT_RANGE_FACTOR = 10  # a default range runs from default / 10 to default × 10


@dataclass(frozen=True)
class Search:
    trials: int
    at_once: int
    ranges: dict[str, tuple[float, float]]
    """Each searched setting's (low, high), which is sampled log-uniformly."""
    open_weights: tuple[str, ...]
    """The loss weights that were given neither a range nor a value, and so get the default range."""

    @classmethod
    def split(cls, given: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Splits the given values into the search and the settings that every trial shares."""
        ranges = {name: _range(name, given[name]) for name in SEARCHABLE if ":" in str(given.get(name))}
        trials = checked("trials", COUNT, given.get("trials", DEFAULT_TRIALS))
        at_once = checked("at_once", COUNT, given.get("at_once", DEFAULT_AT_ONCE))
        shared = {name: value for name, value in given.items() if name not in ("trials", "at_once", *ranges)}
        return cls(trials, min(trials, at_once), ranges, tuple(name for name in WEIGHTS if name not in given)), shared

    def check(self) -> None:
        if not (self.ranges or self.open_weights):
            raise InputError("α, λ and γ are all fixed, so there is nothing to search; give one a range, as in 1:100")

    def resolved(self, settings: ResolvedSettings) -> Self:
        defaults = settings.public()
        ranges = {
            name: (defaults[name] / DEFAULT_RANGE_FACTOR, defaults[name] * DEFAULT_RANGE_FACTOR)
            for name in self.open_weights
        }
        ranges = {name: (_rounded(low), _rounded(high)) for name, (low, high) in ranges.items()} | self.ranges
        return replace(self, ranges={name: ranges[name] for name in SEARCHABLE if name in ranges}, open_weights=())

    def public(self) -> dict[str, Any]:
        return {"trials": self.trials, "at_once": self.at_once} | {
            name: f"{low}:{high}" for name, (low, high) in self.ranges.items()
        }

    def opening(self, settings: ResolvedSettings) -> list[dict[str, float]]:
        """Returns the start-up trials: the defaults if they are in range, then a Latin hypercube.

        With so few trials, random sampling would often leave most of a range untried.
        """
        defaults = {name: settings.public()[name] for name in self.ranges}
        first = [defaults] if all(low <= defaults[name] <= high for name, (low, high) in self.ranges.items()) else []
        count, random = min(self.trials - len(first), max(FEWEST_SPREAD, self.trials // 2)), Random(settings.seed)
        parts = count + count % 2  # even, so that no point is at the centre, where the defaults usually lie
        columns = [
            [_rounded(low * (high / low) ** ((part + 0.5) / parts)) for part in random.sample(range(parts), count)]
            for low, high in self.ranges.values()
        ]
        return first + [dict(zip(self.ranges, row, strict=True)) for row in zip(*columns, strict=True)]


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")


def _range(name: str, text: str) -> tuple[float, float]:
    low, high = (Settings.parse({name: end}).public()[name] for end in str(text).split(":", 1))
    if not 0 < low < high:
        raise InputError(f"{flag(name)} must be a number, or LOW:HIGH with 0 < LOW < HIGH, not {text!r}")
    return low, high
