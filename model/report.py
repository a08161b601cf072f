"""What a run says about itself. It needs no torch, as it passes through processes that have no use for that."""

import time
from dataclasses import dataclass, field

from photo2strokes.data_shards.raster import Pixels

SCORE = "validation/score"


@dataclass(frozen=True)
class Report:
    step: int
    done: float
    """The share of the run that is over."""
    metrics: dict[str, float]
    grid: Pixels | None = None
    """Drawings, at a validation."""
    moment: float = field(default_factory=time.time)

    @property
    def score(self) -> float | None:
        return self.metrics.get(SCORE)
