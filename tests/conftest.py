"""Nothing here imports Ray or MLflow, so the model's tests also run where only torch is installed."""

import os
from types import SimpleNamespace

import pytest
import torch

from photo2strokes.data_shards.packing import sources
from photo2strokes.data_shards.packing.pack import HeldOut, pack
from photo2strokes.data_shards.preprocessing import Preprocessing
from photo2strokes.data_shards.synthetic import furniture
from photo2strokes.model.evaluation.resnet import Backbone
from tests.support import runs
from tests.support.helpers import SHARED_DATA, train_locally
from tests.support.servers import S3, Mlflow

# No test may reach the user's own cluster, store or buckets, or a cloud's metadata address.
for name in list(os.environ):
    if name.startswith(("RAY_", "MLFLOW_", "AWS_", "PHOTO2STROKES_")):
        del os.environ[name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="")
torch.set_num_threads(1)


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
    """The folder of a model that has learnt just enough to draw some strokes."""
    folder = str(tmp_path_factory.mktemp("model"))
    train_locally(data, steps=60, batch=4, recipe="spatial")[0].save(folder)
    return folder


@pytest.fixture(scope="session")
def undisturbed(data, tmp_path_factory):
    return runs.undisturbed_weights(data, tmp_path_factory.mktemp("undisturbed"))


@pytest.fixture(scope="session")
def running_servers(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as s3, Mlflow(tmp_path_factory.mktemp("mlflow"), s3) as mlflow:
        yield SimpleNamespace(s3=s3, mlflow=mlflow)


@pytest.fixture
def servers(running_servers, monkeypatch):
    """S3 and MLflow on loopback, with the usual variables set. A test may leave them stopped."""
    for server in (running_servers.s3, running_servers.mlflow):
        server.start()
        for name, value in server.ready().environment.items():
            monkeypatch.setenv(name, value)
    return running_servers


@pytest.fixture(scope="session")
def chairs(tmp_path_factory):
    source = sources.from_qmul(str(SHARED_DATA / "ChairV2"))
    return pack(source, str(tmp_path_factory.mktemp("chairs")), Preprocessing(), HeldOut())[0]


@pytest.fixture(scope="session")
def backbone():
    return Backbone.find(None)
