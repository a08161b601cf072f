"""A progress bar with the time left. If standard error is not a terminal, it prints a periodic line instead."""

import math
import sys
import time

from tqdm import tqdm

from photo2strokes.distributed.runtime.assignment import Lost, Message, Ready
from photo2strokes.model.training.report import SCORE, Report, format_score

SECONDS_BETWEEN_LOG_LINES = 30
LAYOUT = "{percentage:3.0f}% |{bar:20}| {desc}"


class Progress:
    def __init__(self) -> None:
        self.first: tuple[float, float] | None = None
        self.printed_at = -math.inf
        self.metrics: dict[str, float] = {}
        self.bar = tqdm(total=1, bar_format=LAYOUT, disable=None)
        self.has_workers = False

    def show(self, message: Message) -> None:
        if isinstance(message, Report):
            self._advance(message)
            return
        if isinstance(message, Ready | Lost):
            self.has_workers, self.first, self.printed_at = isinstance(message, Ready), None, -math.inf
        tqdm.write(str(message), sys.stderr)

    def _advance(self, report: Report) -> None:
        now = time.monotonic()
        self.metrics |= report.metrics
        # Measured from the first report, which leaves out start-up and, after a resume, earlier work.
        self.first = started, done_then = self.first or (now, report.done)
        parts = [f"step {report.step}"]
        if report.done > done_then:
            left = (now - started) * (1 - report.done) / (report.done - done_then)
            parts.append(f"{tqdm.format_interval(left)} left")
        if speed := self.metrics.get("samples_per_second"):
            parts.append(f"{speed:.0f} samples/s")
        if (score := self.metrics.get(SCORE)) is not None:
            parts.append(f"score {format_score(score)}")
        self.bar.n = report.done
        self.bar.set_description_str(", ".join(parts))
        is_last = report.done == 1 and report.grid is not None
        if self.bar.disable and (now - self.printed_at >= SECONDS_BETWEEN_LOG_LINES or is_last):
            self.printed_at = now
            print(
                tqdm.format_meter(report.done, 1, 0, prefix=", ".join(parts), bar_format=LAYOUT),
                file=sys.stderr,
                flush=True,
            )

    def close(self) -> None:
        self.bar.close()
