"""The time that a run has spent training."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

MAX_SECONDS_STALLED = 30  # of a longer wait, as for the storage, --minutes counts only this
PHASES = ("waiting_for_data", "logging", "validation", "checkpoints")


class Clock:
    def __init__(self) -> None:
        self.started_at: float | None = None
        self.last_lap, self.quickest_lap = 0.0, math.inf
        self.spent = dict.fromkeys(PHASES, 0.0)

    def read(self) -> float:
        """The first call starts it. That comes after the first step, which may compile."""
        now = time.perf_counter()
        self.started_at = now if self.started_at is None else self.started_at
        return now - self.started_at

    def lap(self, reading: float, *, is_full: bool) -> float:
        """How many of the seconds since the last lap count. Full laps all have the same number of steps."""
        taken, self.last_lap = reading - self.last_lap, reading
        if is_full:
            self.quickest_lap = min(self.quickest_lap, taken)
        return min(taken, 2 * self.quickest_lap + MAX_SECONDS_STALLED)

    @contextmanager
    def doing(self, chore: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        if self.started_at is not None:
            self.spent[chore] += time.perf_counter() - began

    def shares(self) -> dict[str, float]:
        """Of all time since the start."""
        if self.started_at is None:
            return {}
        return {f"time_share/{chore}": seconds / self.read() for chore, seconds in self.spent.items()}
