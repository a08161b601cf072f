"""Copies of remote shards on a node's disk, shared by its workers and bounded in size."""

import hashlib
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from photo2strokes.data_shards.manifest import Shard


@dataclass(frozen=True)
class ShardCache:
    """An LRU cache of shards, named by their hashes. A corrupt copy or a disk error only costs a download."""

    folder: Path
    max_bytes: int

    def get(self, shard: Shard) -> bytes | None:
        with suppress(OSError):
            content = self._file(shard).read_bytes()
            if hashlib.sha256(content).hexdigest() == shard.sha256:
                self._mark_as_used(shard)
                return content
        return None

    def put(self, shard: Shard, content: bytes) -> None:
        if len(content) > self.max_bytes:
            return
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / "lock"):
                self._shrink_to(self.max_bytes - len(content))
                self._file(shard).write_bytes(content)
                self._mark_as_used(shard)

    def _file(self, shard: Shard) -> Path:
        return self.folder / f"{Path(shard.sha256).name}.tar"

    def _mark_as_used(self, shard: Shard) -> None:
        os.utime(self._file(shard), ns=(time.time_ns(),) * 2)  # finer than the file system's own clock

    def _shrink_to(self, bytes_left: int) -> None:
        for file in sorted(self.folder.glob("*.tar"), key=lambda file: file.stat().st_mtime_ns, reverse=True):
            bytes_left -= file.stat().st_size
            if bytes_left < 0:
                file.unlink()
