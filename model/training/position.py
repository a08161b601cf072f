"""How far a run has come: a checkpoint's checkpoint.json, which can be read without torch."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

from photo2strokes.common.versioned import Format

FORMAT = Format("checkpoint", 1, "checkpoint.json")


@dataclass(frozen=True)
class Position:
    """All that resuming needs beside the tensors: data and noise follow from the step."""

    step: int = 0
    seconds: float = 0.0
    inherited: Sequence[str] = ()
    """The pretrained networks, from the run's initial model. They have a lower learning rate than new ones."""
    score: float | None = None
    """The validation score at this step, if there was a validation."""
    is_end: bool = False
    score_version: int = 2
    """A checkpoint that names none was scored by version 2."""

    @classmethod
    def read(cls, folder: str) -> Self:
        return FORMAT.read(folder, lambda fields: cls(**fields))

    def write(self, folder: str) -> None:
        FORMAT.write(folder, asdict(self))
