"""What a run keeps in storage: checkpoints, and the reports that led up to each.

Ray Train's own list of checkpoints is not used. It is rewritten in place, so a kill or a full disk can destroy it,
and a failure to write it ends the run.
"""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from photo2strokes.common import storage
from photo2strokes.common.versioned import Format
from photo2strokes.data_shards import raster
from photo2strokes.data_shards.manifest import Manifest
from photo2strokes.model.training import position
from photo2strokes.model.training.position import Position
from photo2strokes.model.training.report import SCORE_VERSION, Report

REPORTS = Format("report log", 1, "reports.json")
DRAWINGS_FILE = "drawings.png"
LATEST_KEPT = 3  # the best checkpoint is kept as well


@dataclass(frozen=True)
class SavedCheckpoint:
    url: str
    position: Position


@dataclass(frozen=True)
class RunFolder:
    url: str

    def checkpoints(self) -> list[SavedCheckpoint]:
        """Returns the complete checkpoints, oldest first."""
        return [
            SavedCheckpoint(url, Position.read(url)) for url in self._complete("checkpoints", position.FORMAT).values()
        ]

    def latest(self) -> SavedCheckpoint | None:
        url = next(reversed(self._complete("checkpoints", position.FORMAT).values()), None)
        return SavedCheckpoint(url, Position.read(url)) if url else None

    def best(self) -> SavedCheckpoint | None:
        return _best(self.checkpoints())

    def is_trained(self) -> bool:
        latest = self.latest()
        return bool(latest and latest.position.is_end)

    def add(self, reports: Sequence[Report], save: Callable[[str], None]) -> None:
        """Saves a checkpoint with all reports since the previous one, its own last, and prunes old checkpoints."""
        last = reports[-1]
        rows = [{"step": r.step, "done": r.done, "metrics": r.metrics, "moment": r.moment} for r in reports]
        if last.grid is not None:
            storage.write(storage.join(self._of("reports", last.step), DRAWINGS_FILE), raster.encode_png(last.grid))
        REPORTS.write(self._of("reports", last.step), {"reports": rows})
        save(self._of("checkpoints", last.step))
        self._prune()

    def rescore(self, manifest: Manifest) -> None:
        """Scores again the checkpoints that an earlier version of the score rated, to compare them with new ones."""
        scored = [saved for saved in self.checkpoints() if saved.position.score is not None]
        outdated = [saved for saved in scored if saved.position.score_version < SCORE_VERSION]
        for saved in outdated:
            from photo2strokes.model.drawing import Model
            from photo2strokes.model.training.validation import Validator

            model = Model.load(saved.url)
            score = Validator.of(model, manifest).value_of(model)
            replace(saved.position, score=score, score_version=SCORE_VERSION).write(saved.url)

    def discard_unfinished(self) -> None:
        """Removes what a killed writer left after the last complete checkpoint."""
        last_step = self._last_step()
        for part in ("checkpoints", "reports"):
            for step in {step for step, _ in self._files(part) if step > last_step}:
                storage.remove_folder(self._of(part, step))

    def reports(self, after: int = -1, *, with_drawings: bool = True) -> Iterator[Report]:
        """Yields the reports that were saved with the checkpoints after step `after`."""

        def build(fields: dict[str, Any]) -> list[Report]:
            return [Report(**row) for row in fields["reports"]]

        last_step = self._last_step()
        for step, url in self._complete("reports", REPORTS).items():
            if after < step <= last_step:
                *earlier, last = REPORTS.read(url, build)
                yield from earlier
                if with_drawings and last.score is not None:
                    last = replace(last, grid=raster.decode_png(storage.read(storage.join(url, DRAWINGS_FILE))))
                yield last

    def _last_step(self) -> int:
        return max(self._complete("checkpoints", position.FORMAT), default=-1)

    def _of(self, part: str, step: int) -> str:
        return storage.join(self.url, part, f"step-{step:08d}")

    def _files(self, part: str) -> list[tuple[int, str]]:
        """Returns (step, file name) for each file in the step folders of `part`."""
        places = map(posixpath.split, storage.names_below(storage.join(self.url, part)))
        return [(int(step), name) for folder, name in places if (step := folder.removeprefix("step-")).isdecimal()]

    def _complete(self, part: str, last_written: Format) -> dict[int, str]:
        return {step: self._of(part, step) for step, name in sorted(self._files(part)) if name == last_written.file}

    def _prune(self) -> None:
        complete = self.checkpoints()
        kept = {saved.position.step for saved in [*complete[-LATEST_KEPT:], _best(complete)] if saved}
        for step in {step for step, _ in self._files("checkpoints")} - kept:
            storage.remove(storage.join(self._of("checkpoints", step), position.FORMAT.file))  # marks it incomplete
            storage.remove_folder(self._of("checkpoints", step))


def _best(checkpoints: Sequence[SavedCheckpoint]) -> SavedCheckpoint | None:
    scored = [saved for saved in checkpoints if saved.position.score is not None]
    return max(scored, key=lambda saved: (saved.position.score, saved.position.step), default=None)
