"""A file that one driver keeps rewriting, so that a run is never trained by two at once."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from photo2strokes.common import storage, threads
from photo2strokes.common.errors import InputError, OutageError
from photo2strokes.common.versioned import Format

FORMAT = Format("lease", 1, "lease.json")
RENEWAL_SECONDS = 4


class ReplacedError(InputError):
    """The run is now another driver's, and this one must leave its records alone."""


@dataclass(frozen=True)
class Lease:
    folder: str
    holder: str

    def is_held(self) -> bool:
        return _read(self.folder).get("holder") == self.holder

    def check(self) -> None:
        """A driver that was suspended, or cut off, may have been replaced."""
        if not self.is_held():
            raise ReplacedError(f"{self.folder} was removed, or another process has resumed this run")


@contextmanager
def held(folder: str) -> Iterator[Lease]:
    """A lease that is still there is watched, not dated: two machines' clocks need not agree."""
    if left := _read(folder):
        time.sleep(3 * RENEWAL_SECONDS)
        if _read(folder) not in (left, {}):
            raise InputError(f"{folder} is in use by a run that is still going; stop that one first")
    lease = Lease(folder, uuid.uuid4().hex)

    def write() -> None:
        FORMAT.write(folder, {"holder": lease.holder, "renewed": time.time()})

    def renew() -> None:
        with suppress(InputError, OutageError):  # the next checkpoint meets the same fault, and reports it
            lease.check()
            write()

    def release() -> None:
        lease.check()
        storage.remove(storage.join(folder, FORMAT.file))

    write()
    try:
        with threads.every(RENEWAL_SECONDS, renew):
            yield lease
    finally:
        threads.best_effort(release, 5)


def _read(folder: str) -> dict[str, object]:
    return FORMAT.read(folder, dict) if storage.exists(storage.join(folder, FORMAT.file)) else {}
