"""A run's progress reports. They need no torch, as they pass through processes that do not import it."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from photo2strokes.data_shards.raster import Pixels

SCORE, LIKENESS, SCORE_ERROR = "validation/score", "validation/likeness", "validation/standard_error"
SCORE_VERSION = 4


@dataclass(frozen=True)
class Report:
    step: int
    done: float
    """The fraction of the run that is over."""
    metrics: dict[str, float]
    grid: "Pixels | None" = None
    """A sheet of drawings, at a validation."""
    moment: float = field(default_factory=time.time)

    @property
    def score(self) -> float | None:
        return self.metrics.get(SCORE)


def format_score(score: float) -> str:
    """Formats a validation score, or one of its factors, to three decimals. Smaller differences are noise."""
    return f"{score:.3f}" if score >= 0.001 else "under 0.001"
