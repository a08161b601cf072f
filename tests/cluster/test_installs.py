"""New environments outside the checkout, filled from a package index. `make test-installs` runs these."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from photo2strokes import Sketcher
from tests.support.helpers import ROOT, unmarked
from tests.support.processes import Started
from tests.support.runs import photo2strokes, register_builtin

pytestmark = pytest.mark.installs
DASK = """
import dask.bag, distributed
assert "photo2strokes" not in distributed.__file__ and distributed.Client
assert dask.bag.from_sequence(range(9)).sum().compute(scheduler="threads") == 36
"""
PREDICT = """
import importlib.util, pathlib, sys, mlflow, pandas
assert not importlib.util.find_spec("photo2strokes")
photos = pandas.DataFrame({"image": [pathlib.Path(sys.argv[2]).read_bytes()] * 80})  # enough for helper processes
(svg,) = set(mlflow.pyfunc.load_model(sys.argv[1]).predict(photos)["svg"])
print(svg, end="")
"""


@pytest.fixture
def environment(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "new"], check=True)
    yield tmp_path / "new" / "bin"
    shutil.rmtree(tmp_path / "new")


def pip(environment, *arguments):
    subprocess.run([environment / "pip", "-q", *arguments], cwd=environment, check=True)


def run(folder, *arguments, **variables):
    with Started(arguments, folder, variables, cwd=folder) as started:
        return started.finish().out


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_trains_and_draws_beside_dask(source, environment, data, raw_files, tmp_path):
    """Of the last commit."""
    package = f"git+file://{ROOT}"
    if source == "wheel":
        pip(environment, "wheel", "--no-deps", "--wheel-dir", tmp_path, package)
        (package,) = tmp_path.glob("*.whl")
    pip(
        environment, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", package, "dask", "distributed"
    )
    command, photo = environment / "photo2strokes", f"{raw_files[0]}/00003.png"
    run(tmp_path, environment / "python", "-c", DASK)
    run(tmp_path, command, "draw", photo, "--out", "shipped.svg")
    run(tmp_path, command, "train", "--data", data.url, "--init", "builtin", "--steps", 3, "--validations", 1)
    run(tmp_path, command, "draw", photo, "--model", "models:/photo2strokes@champion", "--out", "trained.svg")
    assert unmarked(tmp_path / "shipped.svg") == Sketcher.load().draw(photo).svg()
    assert "<path" in (tmp_path / "trained.svg").read_text()


def test_a_real_mlflow_2_server_is_refused_before_the_first_step(environment, data, tmp_path):
    pip(environment, "install", "--no-compile", "mlflow==2.22.*", "sqlalchemy<2.1", "setuptools<80")
    url, path = "http://127.0.0.1:5000", {"PATH": f"{environment}:{os.environ['PATH']}"}
    line = [environment / "mlflow", "server", "--workers", 1, "--backend-store-uri", "sqlite:///2.db"]
    with Started(line, tmp_path, path, tmp_path) as server:
        server.wait_for(lambda: "Booting worker" in server.err)
        with photo2strokes(f"train --data {data.url}", tmp_path, {"MLFLOW_TRACKING_URI": url}, beside=server) as run:
            assert "must be version 3 or later" in run.finish(2).err and "Run " not in run.err


def test_a_registered_model_needs_only_its_own_requirements(environment, data, raw_files, tmp_path):
    uri, store = register_builtin(data, tmp_path)
    (requirements,) = (file for file in (tmp_path / "home").rglob("requirements.txt"))
    for file in ("requirements.txt", "conda.yaml", "python_env.yaml"):
        assert "photo2strokes" not in requirements.with_name(file).read_text()
    pip(environment, "install", "--no-compile", "--requirement", requirements)
    photo = Path(raw_files[0]) / "00003.png"
    drawn = run(tmp_path, environment / "python", "-c", PREDICT, uri, photo, MLFLOW_TRACKING_URI=store)
    assert drawn == Sketcher.load().draw(photo).svg()
