from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from photo2strokes.common.threads import in_threads
from photo2strokes.data_shards import raster, shards
from photo2strokes.data_shards.loading import augment, stream
from photo2strokes.data_shards.loading.stream import SampleOrder, TrainingStream, WorkerBatch
from photo2strokes.data_shards.photos.background import foreground
from photo2strokes.data_shards.sketches import stroke5
from photo2strokes.data_shards.sketches.sketch import Sketch
from photo2strokes.data_shards.synthetic import painting
from photo2strokes.model.spatial.batches import GridBatchMaker

BOTH = ("photos", "edges")


def taken(order, steps):
    return [(shard, row) for step in steps for shard, rows in order.at(step) for row in rows]


@pytest.mark.parametrize("counts", [[24], [1] * 24, [7, 1, 16], [12, 12]])
@pytest.mark.parametrize("workers", [1, 2, 3, 6])
def test_each_epoch_reads_every_sample_once_in_a_new_order(counts, workers):
    orders = [SampleOrder(counts, WorkerBatch(6, rank, workers), [0]) for rank in range(workers)]
    first, second = (
        [sample for order in orders for sample in taken(order, steps)] for steps in (range(4), range(4, 8))
    )
    assert sorted(first) == sorted(second) == [(s, row) for s, count in enumerate(counts) for row in range(count)]
    assert first != second


@pytest.mark.parametrize(("counts", "batch", "workers"), [([2], 8, 5), ([5, 6], 7, 3), ([3], 10, 1)])
def test_no_worker_runs_dry_and_no_sample_is_favoured(counts, batch, workers):
    seen = Counter()
    for rank in range(workers):
        samples = taken(SampleOrder(counts, WorkerBatch(batch, rank, workers), [0]), range(400))
        assert len(samples) == 400 * WorkerBatch(batch, rank, workers).size
        seen.update(samples)
    assert len(seen) == sum(counts)
    assert max(seen.values()) < 1.25 * min(seen.values())


def test_a_worker_fetches_only_its_share_of_many_shards():
    order = SampleOrder([10] * 80, WorkerBatch(40, 3, 8), [0])
    assert len({shard for shard, _ in taken(order, range(20))}) == 10


@pytest.mark.parametrize(("counts", "rank"), [([9, 4, 7, 12, 5, 8], 0), ([9, 4, 7, 12, 5, 8], 1), ([5], 1)])
def test_every_shard_but_the_first_is_asked_for_before_its_step(counts, rank):
    order = SampleOrder(counts, WorkerBatch(2, rank, 2), [0])
    for step in range(100):
        ((now, _),), ((then, _),) = order.at(step), order.at(step + 1)
        assert then in (now, order.shard_after(step))


def test_a_fresh_stream_resumes_at_any_step(data):
    def opened(rank=1, seed=3):
        return TrainingStream(data, WorkerBatch(10, rank, 2), seed, 32, BOTH)

    running = list(in_threads(opened().batch, range(30), threads=3))
    for step, resumed in enumerate(map(opened().batch, range(17, 30)), 17):
        np.testing.assert_equal(resumed, running[step])
    for other in (opened(rank=0), opened(seed=4)):
        assert not np.array_equal(other.batch(0)["sketches"], running[0]["sketches"])


def test_batches_are_the_same_whichever_process_paints_them(data, monkeypatch):
    training, painted_here, paint = (
        TrainingStream(data, WorkerBatch(2), 0, 64, (*BOTH, "synthetic_photos"), batch_maker=GridBatchMaker),
        [],
        painting.paint,
    )
    monkeypatch.setattr(painting, "paint", lambda *arguments: painted_here.append(1) or paint(*arguments))
    batches = []
    with closing(training.batches(5, cores=2)) as made:
        while len(batches) < len(painted_here) / (2 * stream.SKETCHES_PER_SAMPLE) + 3:
            batches.append(next(made))
            assert len(batches) < 2000, "no helper took part"
    np.testing.assert_equal(batches, [training.batch(5 + step) for step in range(len(batches))])


def test_only_a_few_shards_are_held_and_the_links_never_opened(data, monkeypatch):
    monkeypatch.setattr(stream, "SHARDS_IN_MEMORY", 2)
    opened, read = [], shards.read_shard
    monkeypatch.setattr(shards, "read_shard", lambda manifest, shard, _: opened.append(shard) or read(manifest, shard))
    training = TrainingStream(data, WorkerBatch(8), 0, 32, BOTH)
    for step in range(20):
        training.batch(step)
    assert set(opened) == {*data.of("train", "photos"), *data.of("train", "sketches")}
    assert training.sketches.fetched.cache_info().currsize == 2 < len(data.of("train", "sketches"))


def test_a_stretched_photo_still_lies_under_its_edges(data):
    batch = TrainingStream(data, WorkerBatch(16), 0, 64, BOTH).batch(0)
    for pixels, points in zip(batch["photos"], batch["edges"], strict=True):
        ys, xs = np.nonzero(foreground(pixels))
        ink_ys, ink_xs = np.nonzero(raster.ink(stroke5.to_sketch(points).strokes, 64))
        np.testing.assert_allclose([ink_ys.min(), np.ptp(ink_ys)], [ys.min(), np.ptp(ys)], atol=4)
        assert abs(np.ptp(ink_xs) - np.ptp(xs)) <= 4


def test_the_paired_stream_gives_each_sketch_its_own_photo(data, monkeypatch):
    monkeypatch.setattr(augment, "STRETCH", 0)
    monkeypatch.setattr(augment, "POINT_DROPOUT", 0)
    pairs = shards.read_pairs(data, "train", 32)
    known = stroke5.from_sketches(pairs.sketches, 20)
    batch = TrainingStream(data, WorkerBatch(12), 0, 32, ("photos", "pairs")).batch(5)
    for points, pixels in zip(batch["sketches"], batch["photos"], strict=True):
        sketch = np.abs(known - points).sum((1, 2)).argmin()
        np.testing.assert_array_equal(pixels, pairs.photos[pairs.owners[sketch]])


def test_point_dropout_spares_the_ends_of_strokes():
    sketch = Sketch.from_strokes(np.arange(120).reshape(5, 12, 2))
    rows, lengths = augment.drop_points(*stroke5.pad([sketch.rows()] * 200, 64), np.random.default_rng(0))
    assert lengths.mean() == pytest.approx(60 - 0.1 * 50, abs=0.5)
    for kept, length in zip(rows, lengths, strict=True):
        ends = [stroke[[0, -1]] for stroke in Sketch.from_rows(kept[:length]).strokes]
        np.testing.assert_array_equal(ends, [stroke[[0, -1]] for stroke in sketch.strokes])
