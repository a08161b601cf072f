"""Spreads the work of `pack` over Ray, when there is enough of it to pay for Ray's start."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, chdir
from itertools import chain
from pathlib import Path
from typing import Any

from photo2strokes.data_shards import storage
from photo2strokes.data_shards.errors import OutageError
from photo2strokes.data_shards.pack import in_this_process
from photo2strokes.data_shards.parallel import in_order
from photo2strokes.distributed import cluster

SECONDS_WITHOUT_RAY = 10
BUSY_ENOUGH = 0.7  # of all cores; threads that reach this are faster than Ray's tasks
MOST_USUAL_WORKERS = 64  # one process stores all that they make


class Packers(ExitStack):
    """A `Spread`. By default it begins in this process, and moves to Ray if that takes long and leaves cores idle."""

    def __init__(self, workers: int | None, inputs: Iterable[str]) -> None:
        super().__init__()
        self.workers, self.inputs = workers, list(inputs)
        self.can_travel = all(map(storage.is_remote, self.inputs))
        self.looked_at, self.processor_time, self.wants_ray = time.monotonic(), time.process_time(), (workers or 1) > 1
        self.ray: cluster.Cluster | None = None

    def __call__(self, function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterator[Any]:
        rest = iter(chunks)

        def until_ray_pays() -> Iterator[Any]:
            while not self._ray_pays() and (chunk := next(rest, None)):
                yield chunk

        yield from in_this_process(function, until_ray_pays())
        if following := next(rest, None):
            yield from self._on_ray(function, chain([following], rest))

    def _ray_pays(self) -> bool:
        seconds, cores = time.monotonic() - self.looked_at, os.cpu_count() or 1
        if not (self.workers or self.wants_ray) and seconds >= SECONDS_WITHOUT_RAY:
            busy = (time.process_time() - self.processor_time) / (seconds * cores)
            self.wants_ray = bool(cluster.address() and self.can_travel) or (cores > 1 and busy < BUSY_ENOUGH)
            self.looked_at, self.processor_time = time.monotonic(), time.process_time()
        return self.wants_ray

    def _on_ray(self, function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterator[Any]:
        if self.ray is None:
            print("Packing on Ray.", file=sys.stderr, flush=True)
            self.ray = self.enter_context(cluster.connect(with_gpus=False))
        import ray

        from photo2strokes.distributed.mailbox import on_this_node

        # Files on this machine's disk can be read only here.
        cores = sum(group.cores * group.count for group in self.ray.nodes) if self.can_travel else os.cpu_count()
        workers = self.workers or min(cores or 1, MOST_USUAL_WORKERS)
        task = ray.remote(_work).options(**({} if self.can_travel else on_this_node()))
        place = "." if self.can_travel else str(Path.cwd())
        try:
            yield from in_order(
                lambda chunk: task.remote(function, chunk, self.inputs, place).future(), chunks, workers
            )
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise OutageError(f"Ray lost the workers that were packing: {error}") from error


def _work(function: Callable[[Any], Any], chunk: Any, inputs: list[str], working_directory: str) -> Any:
    for url in inputs:
        storage.expect(url)  # the driver has listed them, so a store that does not answer is no fault of a file
    with chdir(working_directory):
        return function(chunk)
