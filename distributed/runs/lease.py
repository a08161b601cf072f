"""A lock file that the driver rewrites as a heartbeat, so that two drivers never train the same run at once."""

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
    """Another driver has taken the run over, so this one must not change the run's records."""


@dataclass(frozen=True)
class Lease:
    folder: str
    holder: str

    def is_held(self) -> bool:
        return _read(self.folder).get("holder") == self.holder

    def check(self) -> None:
        """Raises ReplacedError if the lease is lost, as it can be while a driver is suspended or disconnected."""
        if not self.is_held():
            raise ReplacedError(f"{self.folder} was removed, or another process has resumed this run")


@contextmanager
def held(folder: str) -> Iterator[Lease]:
    """Acquires and renews the lease. An existing one is stale if it stops changing, as machines' clocks may differ."""
    if existing := _read(folder):
        time.sleep(3 * RENEWAL_SECONDS)
        if _read(folder) not in (existing, {}):
            raise InputError(f"{folder} is in use by a run that is still going; stop that one first")
    lease = Lease(folder, uuid.uuid4().hex)

    def write() -> None:
        FORMAT.write(folder, {"holder": lease.holder, "renewed": time.time()})

    def renew() -> None:
        with suppress(InputError, OutageError):  # the next checkpoint hits the same error, and reports it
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
