"""Nothing here imports Ray or MLflow, so the model's tests also run where only torch is installed."""

import os
from types import SimpleNamespace

import cv2
import pytest
import torch
from filelock import FileLock

from photo2strokes.common.processes import ONE_THREAD
from photo2strokes.data_shards.packing import sources
from photo2strokes.data_shards.packing.pack import HeldOut, pack
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.synthetic import furniture
from photo2strokes.model.evaluation import retrieval
from photo2strokes.model.evaluation.resnet import Backbone
from tests.support import released, runs
from tests.support.gate import Gate
from tests.support.helpers import SHARED_DATA, train_locally
from tests.support.servers import S3, Mlflow, in_use

# No test may reach the user's own cluster, store or buckets, or a cloud's metadata address.
for name in list(os.environ):
    if name.startswith(("RAY_", "MLFLOW_", "AWS_", "PHOTO2STROKES_")):
        del os.environ[name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="")
# The tests run side by side, and idle threads spin.
os.environ.update(ONE_THREAD, OMP_NUM_THREADS="1")
torch.set_num_threads(1)
cv2.setNumThreads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("public_data") and not SHARED_DATA.exists():
        pytest.skip(f"the public data sets are not in {SHARED_DATA}; PUBLIC_DATA names another folder")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Fails any skipped test but CUDA's if TESTS_MAY_NOT_SKIP is set, so that CI cannot pass by skipping."""
    report = yield
    if report.skipped and os.environ.get("TESTS_MAY_NOT_SKIP") and item.path.name != "test_cuda.py":
        report.outcome, report.longrepr = "failed", f"TESTS_MAY_NOT_SKIP is set. {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("PHOTO2STROKES_HOME", str(tmp_path / "home"))


@pytest.fixture(autouse=True)
def seeded():
    """So that a test meets the same numbers alone and after any others."""
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def raw_files(tmp_path_factory):
    """A photo folder, a sketch file, and made-up links between the two."""
    folder = tmp_path_factory.mktemp("raw")
    photos, sketches = furniture.generate(str(folder), photos=40, sketches=80)
    (folder / "pairs.csv").write_text("sketch,photo\n" + "".join(f"{n},{n // 2:05d}.png\n" for n in range(80)))
    return photos, sketches, str(folder / "pairs.csv")


@pytest.fixture(scope="session")
def data(raw_files, tmp_path_factory):
    photos, sketches, pairs = raw_files
    source, out = sources.from_files(photos, [sketches], pairs), str(tmp_path_factory.mktemp("data"))
    return pack(source, out, Preprocessing(64, max_points=20), HeldOut(0.15, 0.15), shard_records=12)[0]


@pytest.fixture(scope="session")
def sketches_only(raw_files, tmp_path_factory):
    source, out = sources.from_files(None, [raw_files[1]]), str(tmp_path_factory.mktemp("sketches"))
    return pack(source, out, Preprocessing(64, max_points=20), HeldOut())[0]


@pytest.fixture(scope="session")
def trained(data, tmp_path_factory):
    """The folder of a model that has learnt just enough to draw some strokes. Parallel test processes share it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "trained"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            train_locally(data, steps=60, batch=4, recipe="spatial")[0].save(str(folder))
    return str(folder)


@pytest.fixture(scope="session")
def undisturbed(data, tmp_path_factory):
    return runs.undisturbed_weights(data, tmp_path_factory.mktemp("undisturbed"))


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "gate")


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def mlflow_server(s3_server, tmp_path_factory):
    with Mlflow(tmp_path_factory.mktemp("mlflow"), s3_server) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A real S3 server on loopback, with the variables that name it set."""
    return in_use(s3_server, monkeypatch)


@pytest.fixture
def servers(mlflow_server, s3, monkeypatch):
    return SimpleNamespace(s3=s3, mlflow=in_use(mlflow_server, monkeypatch))


@pytest.fixture(scope="session")
def chairs(tmp_path_factory):
    source = sources.from_qmul(str(SHARED_DATA / "ChairV2"))
    return pack(source, str(tmp_path_factory.mktemp("chairs")), Preprocessing(), HeldOut())[0]


@pytest.fixture(scope="session")
def backbone():
    return Backbone.find(None)


@pytest.fixture(params=released.ARCHIVES, ids=lambda archive: archive.name.removesuffix(".tar.xz"))
def release(request, tmp_path):
    with released.unpacked(request.param, tmp_path) as stored:
        yield stored


@pytest.fixture
def quick_judges(monkeypatch):
    """For tests of what `evaluate` writes, and not of how well its judges learn."""
    monkeypatch.setattr(retrieval, "MAX_STEPS", 8)
    monkeypatch.setattr(retrieval, "PHOTOS_PER_STEP", 2)


@pytest.fixture
def quick_validation(monkeypatch):
    """Fewer and shorter drawings, for tests in which the score's noise plays no part."""
    monkeypatch.setattr("photo2strokes.model.networks.Networks.VALIDATION_TRIES", 1)
    monkeypatch.setattr("photo2strokes.model.freehand.networks.FreehandNetworks.VALIDATION_PHOTOS", 2)
    monkeypatch.setattr("photo2strokes.model.freehand.pen.rollout.MOVES_PER_POINT", 0.1)  # an untrained pen never ends
    monkeypatch.setattr("photo2strokes.model.freehand.pen.critique.MOVES", 6)
