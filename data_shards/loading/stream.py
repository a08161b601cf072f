"""The endless training stream.

A batch is a function of the seed, the step, the rank and the worker count. Nothing else is kept, so
resuming needs only the step, and no worker can run out of batches before another.
"""

import threading
from collections.abc import Callable, Collection, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import count
from typing import Generic, TypeVar

import numpy as np

from photo2strokes.common.processes import MAX_PROCESSES, in_processes
from photo2strokes.common.threads import in_threads
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.cache import ShardCache
from photo2strokes.data_shards.loading.batches import Arrays, BatchMaker, EdgeFinder, Samples
from photo2strokes.data_shards.manifest import KINDS, Kind, Manifest, Need
from photo2strokes.data_shards.shards import Record

T = TypeVar("T")

SHARDS_IN_MEMORY = 4  # of each kind
MADE_FROM_SKETCHES = {"synthetic_photos", "exercises"}
SKETCHES_PER_SAMPLE = 4  # where those are needed
MAX_THREADS = 4
_SHARD_ORDER, _ROW_ORDER, _AUGMENTATION = range(3)


@dataclass(frozen=True)
class WorkerBatch:
    """One worker's part of every global batch."""

    global_size: int
    rank: int = 0
    workers: int = 1

    @property
    def rows(self) -> slice:
        return slice(*(self.global_size * rank // self.workers for rank in (self.rank, self.rank + 1)))

    @property
    def size(self) -> int:
        return int(self.rows.stop - self.rows.start)


class SampleOrder:
    """Decides which records a worker reads at each step.

    Every epoch shuffles the shards and the rows within each, and gives each worker one contiguous range of
    the result. So workers share a shard if there are few shards, and fetch only their own if there are
    many. Each row of the batch takes `each` records.
    """

    def __init__(self, counts: Sequence[int], worker_batch: WorkerBatch, seed: Sequence[int], each: int = 1) -> None:
        self.counts, self.seed, self.per_step = np.array(counts), seed, each * worker_batch.size
        self.total = sum(counts)
        self.first = self.total * worker_batch.rows.start // worker_batch.global_size
        self.stretch = max(1, self.total * worker_batch.rows.stop // worker_batch.global_size - self.first)

    def at(self, step: int) -> list[tuple[int, list[int]]]:
        """Returns (shard index, rows to take from it) pairs for a step."""
        picks = []
        position, end = step * self.per_step, (step + 1) * self.per_step
        while position < end:
            shard, rows = self._run_from(position)
            picks.append((shard, rows[: end - position].tolist()))
            position += len(rows)
        return picks

    def shard_after(self, step: int) -> int:
        """Returns the index of the shard that follows the one in which this step ends."""
        last = (step + 1) * self.per_step - 1
        return self._run_from(last + len(self._run_from(last)[1]))[0]

    def _run_from(self, position: int) -> tuple[int, np.ndarray]:
        """Returns the shard at `position` in this worker's stream, and the worker's remaining rows in it."""
        epoch, done = divmod(position, self.stretch)
        shard, rows = self._rest_of_shard(epoch, self.first + done)
        return shard, rows[: self.stretch - done]

    def _rest_of_shard(self, epoch: int, offset: int) -> tuple[int, np.ndarray]:
        order = np.random.default_rng([*self.seed, _SHARD_ORDER, epoch]).permutation(len(self.counts))
        ends = self.counts[order].cumsum()
        slot = int(ends.searchsorted(offset, side="right"))
        shard = int(order[slot])
        rows = np.random.default_rng([*self.seed, _ROW_ORDER, epoch, shard]).permutation(self.counts[shard])
        return shard, rows[offset - ends[slot] :]


class _ShardReader(Generic[T]):
    """Reads one kind of training sample, keeping a few shards in memory and prefetching the next."""

    def __init__(self, order: SampleOrder, read: Callable[[int], list[Record]], decode: Callable[[Record], T]) -> None:
        self.order, self.lock, fetcher = order, threading.Lock(), ThreadPoolExecutor(1)

        def fetch(index: int) -> list[Callable[[], T]]:
            """Reads a shard. Each record is decoded on first use, by the thread that uses it."""
            return [cache(partial(decode, record)) for record in read(index)]

        self.fetched = lru_cache(SHARDS_IN_MEMORY)(lambda index: fetcher.submit(fetch, index))

    def at(self, step: int) -> list[T]:
        with self.lock:  # or two threads would fetch the same shard
            picks = [(self.fetched(shard), rows) for shard, rows in self.order.at(step)]
            self.fetched(self.order.shard_after(step))
        return [shard.result()[row]() for shard, rows in picks for row in rows]


class TrainingStream:
    """Streams batches of photos with their edges, and of sketches, sampled independently of each other.

    The photo-sketch links are read only if `needs` has "pairs", which also keeps the training split in memory.
    """

    def __init__(
        self,
        manifest: Manifest,
        worker_batch: WorkerBatch,
        seed: int,
        image_size: int,
        needs: Collection[Need],
        *,
        batch_maker: type[BatchMaker] = BatchMaker,
        cache: ShardCache | None = None,
        find_edges: EdgeFinder | None = None,
    ) -> None:
        def samples(kind: Kind, decode: Callable[[Record], T], each: int = 1) -> _ShardReader[T]:
            listed = manifest.of("train", kind)
            order = SampleOrder([shard.count for shard in listed], worker_batch, [seed, KINDS.index(kind)], each)
            return _ShardReader(order, lambda index: shards.read_shard(manifest, listed[index], cache), decode)

        self.worker_batch, self.seed, self.needs = worker_batch, seed, needs
        self.make = batch_maker(worker_batch.size, needs, manifest.preprocessing, image_size)
        each = SKETCHES_PER_SAMPLE if MADE_FROM_SKETCHES & set(needs) else 1
        self.sketches = samples("sketches", self.make.decode_sketch, each)
        self.photos = samples("photos", partial(self.make.decode_photo, find_edges=find_edges))
        if "pairs" in needs:
            self.pairs = shards.read_pairs(manifest, "train", image_size)
            self.pair_order = SampleOrder([len(self.pairs.sketches)], worker_batch, [seed, KINDS.index("links")])

    def batch(self, step: int) -> Arrays:
        return self.make(self._samples(step))

    def batches(self, first_step: int, cores: int) -> Generator[Arrays, None, None]:
        """Yields prefetched batches. What is made from sketches is made in subprocesses, as that holds the GIL."""
        steps, threads = count(first_step), min(cores, MAX_THREADS)
        if cores == 1 or not MADE_FROM_SKETCHES & set(self.needs):
            yield from in_threads(self.batch, steps, threads)
            return
        with closing(in_threads(self._samples, steps, threads)) as samples:
            yield from in_processes(self.make, samples, min(cores, MAX_PROCESSES))

    def _samples(self, step: int) -> Samples:
        seed = [self.seed, len(KINDS), _AUGMENTATION, step, self.worker_batch.rank]
        if "pairs" in self.needs:
            pairs, picks = self.pairs, [row for _, rows in self.pair_order.at(step) for row in rows]
            return Samples(
                seed, [pairs.sketches[n].rows() for n in picks], [pairs.photos[n] for n in pairs.owners[picks]]
            )
        photos = self.photos.at(step) if "photos" in self.needs else []
        return self.make.cropped(Samples(seed, self.sketches.at(step), *zip(*photos, strict=True)))
