"""The time that a run has spent training."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

MAX_SECONDS_STALLED = 30  # --minutes counts only this much of a longer stall, such as a storage outage
PHASES = ("waiting_for_data", "logging", "validation", "checkpoints")


class Clock:
    def __init__(self) -> None:
        self.started_at: float | None = None
        self.last_lap, self.fastest_lap = 0.0, math.inf
        self.spent = dict.fromkeys(PHASES, 0.0)

    def read(self) -> float:
        """Returns the seconds since the first call, which comes after the first step, as that one may compile."""
        now = time.perf_counter()
        self.started_at = now if self.started_at is None else self.started_at
        return now - self.started_at

    def lap(self, reading: float, *, is_full: bool) -> float:
        """Returns the seconds since the last lap, with stalls capped. Full laps all have the same number of steps."""
        taken, self.last_lap = reading - self.last_lap, reading
        if is_full:
            self.fastest_lap = min(self.fastest_lap, taken)
        return min(taken, 2 * self.fastest_lap + MAX_SECONDS_STALLED)

    @contextmanager
    def doing(self, chore: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        if self.started_at is not None:
            self.spent[chore] += time.perf_counter() - began

    def shares(self) -> dict[str, float]:
        """Returns each phase's fraction of the time since the start."""
        if self.started_at is None:
            return {}
        return {f"time_share/{chore}": seconds / self.read() for chore, seconds in self.spent.items()}
