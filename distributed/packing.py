"""Runs the work of `pack` in threads, and moves to processes or Ray once it is long enough to repay their start-up."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, chdir
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from photo2strokes.common import storage
from photo2strokes.common.errors import OutageError
from photo2strokes.common.processes import in_processes, usable_cores
from photo2strokes.common.threads import in_order
from photo2strokes.data_shards.packing.pack import in_this_process
from photo2strokes.distributed.runtime import cluster

SECONDS_BEFORE_PROCESSES, SECONDS_BEFORE_RAY = 1.0, 10.0
MAX_DEFAULT_WORKERS = 64  # a single process writes all their output


class PackingPool(ExitStack):
    """A parallel map that starts in threads. Long work moves to a cluster that can read the inputs, or to processes."""

    def __init__(self, workers: int | None, inputs: Iterable[str]) -> None:
        super().__init__()
        self.workers, self.inputs = workers, list(inputs)
        self.all_remote = all(map(storage.is_remote, self.inputs))
        self.uses_ray = bool(workers > 1 if workers else cluster.address() and self.all_remote)
        before_ray = 0 if workers else SECONDS_BEFORE_RAY
        self.threads_deadline = time.monotonic() + (before_ray if self.uses_ray else SECONDS_BEFORE_PROCESSES)
        self.connected: cluster.Cluster | None = None

    def __call__(self, function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterator[Any]:
        rest = iter(chunks)

        def for_threads() -> Iterator[Any]:
            while time.monotonic() < self.threads_deadline and (chunk := next(rest, None)):
                yield chunk

        yield from in_this_process(function, for_threads())
        if not (following := next(rest, None)):
            return
        work, rest = partial(_work, function, self.inputs), chain([following], rest)
        yield from self._on_ray(work, rest) if self.uses_ray else in_processes(work, rest, usable_cores())

    def _on_ray(self, function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterator[Any]:
        if self.connected is None:
            print("Packing on Ray.", file=sys.stderr, flush=True)
            self.connected = self.enter_context(cluster.connect(with_gpus=False))
        import ray

        from photo2strokes.distributed.runtime.mailbox import on_this_node

        workers = self.workers or min(
            sum(group.cores * group.count for group in self.connected.nodes), MAX_DEFAULT_WORKERS
        )
        # Files on this machine's disk can be read only here.
        task = ray.remote(_in_folder).options(**({} if self.all_remote else on_this_node()))
        place = "." if self.all_remote else str(Path.cwd())
        try:
            yield from in_order(lambda chunk: task.remote(place, function, chunk).future(), chunks, workers)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise OutageError(f"Ray lost the workers that were packing: {error}") from error


def _work(function: Callable[[Any], Any], inputs: list[str], chunk: Any) -> Any:
    for url in inputs:
        storage.expect(url)  # the driver has listed it, so an unreachable store is an outage and not a bad file
    return function(chunk)


def _in_folder(working_directory: str, function: Callable[[Any], Any], chunk: Any) -> Any:
    with chdir(working_directory):
        return function(chunk)
