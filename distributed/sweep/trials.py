"""A sweep's trial records in storage. A sweep resumes from these, and not from Tune's pickled state."""

import posixpath
from dataclasses import asdict, dataclass, replace
from typing import Literal

from photo2strokes.common import storage
from photo2strokes.common.versioned import Format
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.model.training.settings import ResolvedSettings, Settings

FORMAT = Format("trial", 1, "trial.json")

State = Literal["unfinished", "finished", "stopped", "diverged", "failed"]
"""`stopped` means stopped early by ASHA, for scoring below the other trials."""


@dataclass(frozen=True)
class Trial:
    number: int
    weights: dict[str, float]
    state: State = "unfinished"
    score: float | None = None
    """The score of its best checkpoint."""
    steps: int = 0
    error: str | None = None

    def settings(self, shared: ResolvedSettings) -> ResolvedSettings:
        return Settings.parse(shared.public() | self.weights).resolved()

    def __str__(self) -> str:
        return f"Trial {self.number} ({', '.join(f'{name} {value:.3g}' for name, value in self.weights.items())})"


class Trials:
    def __init__(self, sweep_folder: str) -> None:
        self.url = storage.join(sweep_folder, "trials")
        places = map(posixpath.split, storage.names_below(self.url))
        found = (storage.join(self.url, folder) for folder, name in places if name == FORMAT.file)
        trials = (FORMAT.read(url, lambda fields: Trial(**fields)) for url in found)
        self.by_number = {trial.number: trial for trial in trials}

    def all(self) -> list[Trial]:
        return sorted(self.by_number.values(), key=lambda trial: trial.number)

    def unfinished(self) -> list[Trial]:
        return [trial for trial in self.all() if trial.state == "unfinished"]

    def folder(self, number: int) -> RunFolder:
        return RunFolder(storage.join(self.url, f"{number:03d}"))

    def add(self, weights: dict[str, float]) -> Trial:
        return self._store(Trial(max(self.by_number, default=0) + 1, weights))

    def end(self, number: int, state: State, error: str | None = None) -> Trial:
        best, latest = self.folder(number).best(), self.folder(number).latest()
        score, steps = best.position.score if best else None, latest.position.step if latest else 0
        return self._store(replace(self.by_number[number], state=state, score=score, steps=steps, error=error))

    def rescore(self, manifest: Manifest) -> None:
        """Brings the scores of a sweep that an earlier release began up to this one's."""
        for trial in self.all():
            self.folder(trial.number).rescore(manifest)
            if trial.score is not None:
                self.end(trial.number, trial.state, trial.error)

    def winner(self) -> Trial | None:
        """Returns the best trial. Finished trials outrank stopped ones, as only their score is that of a full run."""
        scored = [trial for trial in self.all() if trial.state in ("finished", "stopped") and trial.score is not None]
        return max(scored, key=lambda trial: (trial.state == "finished", trial.score), default=None)

    def _store(self, trial: Trial) -> Trial:
        FORMAT.write(self.folder(trial.number).url, asdict(trial))
        self.by_number[trial.number] = trial
        return trial
