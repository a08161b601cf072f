"""Data sets and drawings in a real object store."""

import logging
import shutil
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fsspec import filesystem

from photo2strokes import Sketcher
from photo2strokes.common import retry, storage
from photo2strokes.common.errors import InputError, OutageError
from photo2strokes.data_shards import shards
from photo2strokes.data_shards.cache import ShardCache
from photo2strokes.data_shards.loading.stream import TrainingStream, WorkerBatch
from photo2strokes.data_shards.packing import samples
from photo2strokes.data_shards.photos.photo_files import PhotoFile
from photo2strokes.data_shards.photos.pick import NO_PICK
from photo2strokes.distributed.runtime import source_code
from photo2strokes.distributed.tracking import mlflow_store, registry
from photo2strokes.distributed.tracking.tracked_run import TrackedRun
from tests.support.helpers import assert_refused, command
from tests.support.processes import HOST
from tests.support.runs import photo2strokes
from tests.support.servers import BUCKET


@pytest.fixture
def place(s3):
    return f"{BUCKET}/{uuid.uuid4().hex}"


def uploaded(folder, place):
    filesystem("s3").put(f"{folder}/", place, recursive=True)
    return place


@pytest.fixture
def remote(data, place):
    return replace(data, url=uploaded(data.url, place))


def pack(photos, sketches, pairs, out, *flags):
    return command("pack", "--photos", photos, "--sketches", sketches, "--pairs", pairs, "--out", out, "--json", *flags)


def test_packing_from_bucket_to_bucket_gives_the_same_set(raw_files, place, tmp_path):
    uploaded(Path(raw_files[0]).parent, f"{place}/raw")
    there = [f"{place}/raw/{Path(file).name}" for file in raw_files]
    expected = pack(*raw_files, tmp_path / "set").facts["hash"]
    assert pack(*there, f"{place}/set").facts["hash"] == expected
    assert command("inspect", f"{place}/set", "--json").facts["hash"] == expected
    assert_refused(pack(*there, f"{place}/set"), "--overwrite")


def test_a_part_of_a_file_is_read_alike_from_a_bucket_and_a_disk(place, tmp_path):
    for url in (f"{place}/file", f"{tmp_path}/file"):
        storage.write(url, b"abcdef")
        assert storage.read_range(url, 1, 4) == b"bcd"


def test_drawing_from_bucket_to_bucket_gives_the_same_files(raw_files, trained, place, tmp_path):
    (tmp_path / "in" / "a b").mkdir(parents=True)
    for number, name in enumerate(["é.png", "a b/é.PNG", "[1]+.png"]):
        shutil.copy(f"{raw_files[0]}/0000{number}.png", tmp_path / "in" / name)
        storage.write(f"{place}/in/{name}", (tmp_path / "in" / name).read_bytes())
    command("draw", tmp_path / "in", "--model", trained, "--out", tmp_path / "out")
    model = uploaded(trained, f"{place}/model")
    assert command("draw", f"{place}/in/", "--model", model, "--out", f"{place}/out").status == 0
    names = storage.names_below(f"{place}/out")
    assert names == ["[1]+.svg", "a b/é.svg", "é.svg"]
    assert all(storage.read(f"{place}/out/{name}") == (tmp_path / "out" / name).read_bytes() for name in names)


@pytest.mark.slow
def test_a_model_whose_artifacts_go_straight_to_a_bucket_is_pulled_from_there(s3, data, trained, place, tmp_path):
    try:
        mlflow_store.activate().create_experiment("straight", place)
        run = TrackedRun.create("straight", {}, data.hash, {})
        uri = registry.register(run, trained, "straight", data, source_code.copy_to(tmp_path)).uri
        assert Sketcher.load(uri).model.config == Sketcher.load(trained).model.config
    finally:
        mlflow_store.mlflow.set_tracking_uri(None)
    assert any(name.endswith("model.safetensors") for name in storage.names_below(place))


def test_a_missing_or_cut_shard_is_named_before_anything_starts(remote):
    url = f"{remote.url}/{remote.of('train', 'photos')[-1].file}"
    storage.write(url, storage.read(url)[:1024])
    assert_refused(command("train", "--data", remote.url), f"{url}: 1024 bytes")
    storage.remove(url)
    assert_refused(command("train", "--data", remote.url), f"{url}: no such file")


def test_an_altered_shard_stops_the_stream_by_name(remote):
    url = f"{remote.url}/{remote.of('train', 'sketches')[2].file}"
    storage.write(url, storage.read(url)[::-1])
    stream = TrainingStream(remote, WorkerBatch(8), 0, 32, ())
    with pytest.raises(InputError, match=f"{url}: its content does not match"):
        for step in range(20):
            stream.batch(step)


@pytest.mark.parametrize(
    ("change", "words"),
    [({"AWS_SECRET_ACCESS_KEY": "not-the-secret"}, "Forbidden"), ({"AWS_SECRET_ACCESS_KEY": ""}, "credentials")],
)
def test_wrong_keys_are_refused_without_waiting(remote, change, words, tmp_path):
    with photo2strokes(f"inspect {remote.url}", tmp_path, change | {"HOME": str(tmp_path)}, beside=HOST) as run:
        assert run.finish(2).err.startswith(f"photo2strokes: error: {remote.url}/manifest.json: ")
    assert words in run.err and "not-the-secret" not in run.err


def test_the_cache_spares_downloads_stays_in_bounds_and_mends_itself(remote, tmp_path, monkeypatch):
    first, second, third = remote.of("train", "photos")
    cache, fetched, read = ShardCache(tmp_path, first.size + second.size + third.size - 1), [], storage.read
    monkeypatch.setattr(storage, "read", lambda url: fetched.append(url.removeprefix(f"{remote.url}/")) or read(url))
    expected = {shard: shards.read_shard(remote, shard) for shard in (first, second, third)}
    fetched.clear()
    for shard in (first, second, first, third, first, second):
        assert shards.read_shard(remote, shard, cache) == expected[shard]
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= cache.max_bytes
    assert fetched == [first.file, second.file, third.file, second.file]
    (tmp_path / f"{first.sha256}.tar").write_bytes(b"damaged")
    assert shards.read_shard(remote, first, cache) == expected[first]
    assert cache.get(first) == read(f"{remote.url}/{first.file}")
    assert shards.read_shard(remote, first, ShardCache(tmp_path / "lock" / "no folder", 10**9)) == expected[first]


@pytest.mark.slow
def test_reads_wait_for_a_store_that_is_away_and_nothing_is_skipped(s3, remote, data, monkeypatch, caplog):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")  # or the client's own retries would make this slow
    filesystem("s3").clear_instance_cache()
    stream = TrainingStream(remote, WorkerBatch(8), 0, 32, ("photos",))
    assert storage.exists(remote.url)
    s3.kill()
    with monkeypatch.context() as patch, pytest.raises(OutageError, match="png was unreachable for 1 s"):
        patch.setenv("PHOTO2STROKES_PATIENCE", "1")
        samples.photo_samples(data.preprocessing, [PhotoFile("a.png", f"{BUCKET}/a.png")], NO_PICK, None)
    retry_log = logging.getLogger(retry.__name__)
    monkeypatch.setattr(retry_log, "filters", [lambda record: s3.start() or True])  # it is back once a read has failed
    np.testing.assert_equal(stream.batch(0), TrainingStream(data, WorkerBatch(8), 0, 32, ("photos",)).batch(0))
    assert f"Waiting up to 600 s for {remote.url}/train/" in caplog.text
