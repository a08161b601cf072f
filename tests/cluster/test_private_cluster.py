"""`train` with no cluster: real Ray, real MLflow, and the registry that they fill."""

import json
import os
import re
import shutil
import signal
import sys
import threading
from contextlib import chdir
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests

from photo2strokes import Sketcher
from photo2strokes.data_shards import raster
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.distributed.tracking.mlflow_store import mlflow
from tests.support.gate import Gate
from tests.support.helpers import assert_refused, command, objective_of
from tests.support.processes import CAN_SEAL, HOST, Started
from tests.support.runs import id_of, photo2strokes

pytestmark = pytest.mark.slow
TINY = "--size tiny --device cpu --workers 1 --steps 2 --validations 1"
ON_HALF_THE_CLUSTER = """
import sys
from dataclasses import replace
from photo2strokes.distributed.runtime import cluster
cluster._set_switches()
from photo2strokes.distributed.runtime import launch
from photo2strokes.jobs.cli import main
start, launch.MINUTES_TO_GET_NODES = cluster._start, 0.1
cluster._start = lambda machine, *rest: start(replace(machine, cores=1), *rest)
main(sys.argv[1:])
"""
LOOPBACK = ("0100007F", "0000000000000000FFFF00000100007F", "00000000000000000000000001000000")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(autouse=True)
def own_home(home, monkeypatch):
    monkeypatch.setenv("PHOTO2STROKES_HOME", str(home))


@pytest.fixture
def client(home, first):
    return mlflow.MlflowClient(f"sqlite:///{home}/mlflow.db")


def train(home, *flags, **environment):
    return Started(
        ["photo2strokes", "train", *flags, "--json"], home, {"PHOTO2STROKES_HOME": str(home)} | environment, home
    )


def flags(data, name):
    fixed = "--recipe spatial --size tiny --device cpu --workers 2 --steps 40 --validations 4"
    return ["--data", data.url, "--name", name, *fixed.split()]


def join_without_token(run):
    """Runs beside the cluster, and asks its control store for an answer."""
    port = int(run.listening([run.by_program()["gcs_server"]]).pop().partition(":")[2], 16)
    code = (
        "import grpc, sys\n"
        f"call = grpc.insecure_channel('127.0.0.1:{port}').unary_unary('/ray.rpc.NodeInfoGcsService/GetClusterId')\n"
        "try: call(b'', timeout=20)\n"
        "except grpc.RpcError as error: print(error.code().name)"
    )
    with Started([sys.executable, "-c", code], run.out_file.parent, {}, beside=run) as stranger:
        return stranger.finish().out.strip()


@pytest.fixture(scope="module")
def first(home, data):
    (gate := Gate(home / "gate")).hold_at(5)
    with train(home, *flags(data, "chairs"), **gate.environment) as run:
        gate.wait(run, 5)
        seen = SimpleNamespace()
        if sys.platform == "linux":
            seen.addresses, seen.stranger = run.listening(), join_without_token(run)
        seen.names = set(run.by_program())
        gate.release(5)
        run.finish().assert_nothing_is_left()
    return SimpleNamespace(**run.facts, err=run.err, seen=seen)


def test_the_result_is_one_json_object_and_progress_shows_the_time_left(first):
    assert (first.model_uri, first.steps, first.champion) == ("models:/chairs/1", 40, True)
    assert first.samples_per_second > 0
    assert re.search(r"100% .* step 40, 00:00 left, \d+ samples/s, score", first.err)
    assert "Warning" not in first.err
    assert {"raylet", "gcs_server"} < first.seen.names


@on_linux
def test_ray_listens_on_loopback_only_and_wants_its_token(first):
    assert len(first.seen.addresses) > 5
    assert {address for address in first.seen.addresses if not address.startswith(LOOPBACK)} == set()
    assert first.seen.stranger == "UNAUTHENTICATED"


@pytest.mark.skipif(not CAN_SEAL, reason="network namespaces cannot be made here")
def test_nothing_tries_to_leave_the_machine(first):
    assert first.err.endswith("attempts to leave: 0\n")


def test_mlflow_has_the_whole_run(first, client, data, tmp_path):
    run = client.get_run(first.run_id)
    assert run.info.status == "FINISHED"
    assert {"data_hash": data.hash, "workers": "2", "batch": "8", "device": "cpu"}.items() <= run.data.params.items()
    assert {"alpha", "lambda", "gamma", "seed"} < run.data.params.keys()
    assert {f"loss/{term.name}" for term in objective_of("spatial").terms} | {
        "loss/D_S",
        "gradient_share/painted/G_S",
        "samples_per_second",
    } < run.data.metrics.keys()
    scores = client.get_metric_history(first.run_id, "validation/score")
    assert [score.step for score in scores] == [10, 20, 30, 40]

    artifacts = Path(client.download_artifacts(first.run_id, "", str(tmp_path)))
    grids = [raster.decode_png(file.read_bytes()) for file in sorted((artifacts / "drawings").iterdir())]
    assert len(grids) == 4
    assert (grids[0][:128] == grids[-1][:128]).all() and (grids[0][130:] != grids[-1][130:]).any()
    best = max(scores, key=lambda score: (score.value, score.step))
    steps = {
        name: json.loads((artifacts / "checkpoints" / name / "checkpoint.json").read_text())["step"]
        for name in ("best", "last")
    }
    assert steps == {"best": best.step, "last": 40}
    assert first.score == pytest.approx(best.value, rel=0.05)


def test_the_registered_model_draws_and_imagines_by_every_kind_of_uri(first, raw_files, tmp_path):
    photo = f"{raw_files[0]}/00000.png"
    for number, uri in enumerate(
        [
            "models:/chairs@champion",
            "models:/chairs/1",
            f"runs:/{first.run_id}/model",
            f"runs:/{first.run_id}/checkpoints/best",
        ]
    ):
        assert command("draw", photo, "--model", uri, "--out", tmp_path / f"{number}.svg").status == 0
    assert len({file.read_text() for file in tmp_path.glob("*.svg")}) == 1
    assert (
        command("imagine", raw_files[1], "--model", "models:/chairs@champion", "--out", tmp_path / "photos").status == 0
    )
    assert len(list((tmp_path / "photos").iterdir())) == 80
    for unknown in (
        "models:/nobody@champion",
        "models:/chairs@nothing",
        "models:/chairs/9",
        "runs:/0123/model",
        "models:/",
    ):
        assert_refused(command("draw", photo, "--model", unknown, "--out", tmp_path / "a.svg"), unknown)


def test_the_pyfunc_loads_in_a_fresh_process_elsewhere_from_its_own_code(first, home, raw_files, tmp_path):
    photo = f"{raw_files[0]}/00000.png"
    code = """
import json, sys, mlflow, pandas
model = mlflow.pyfunc.load_model("models:/chairs@champion")
result = model.predict(pandas.DataFrame({"image": [open(sys.argv[1], "rb").read()]}), {"seed": 3})
print(json.dumps([result.svg[0], json.loads(result.strokes[0]), model.metadata.signature.inputs.input_names(),
                  sys.modules["photo2strokes.model.drawing"].__file__, "ray" in sys.modules]))
"""
    store = {"MLFLOW_TRACKING_URI": f"sqlite:///{home}/mlflow.db"}
    with Started([sys.executable, "-c", code, photo], tmp_path, store, tmp_path) as run:
        svg, strokes, inputs, source, has_ray = run.finish().facts
    expected = Sketcher.load("models:/chairs@champion").draw(photo, seed=3)
    assert (svg, len(strokes), inputs, has_ray) == (expected.svg(), len(expected.strokes), ["image", "mask"], False)
    assert "/code/photo2strokes/" in source
    assert "photo2strokes" not in (Path(source).parents[3] / "requirements.txt").read_text()


def test_ctrl_c_saves_and_the_run_resumes_to_the_same_weights(first, client, home, data, sketches_only, gate):
    gate.hold_at(25)
    with train(home, *flags(data, "chairs"), **gate.environment) as run:  # the name of an earlier run
        folder = RunFolder(str(home / "runs" / (run_id := id_of(run))))
        gate.wait(run, 25)
        os.killpg(run.process.pid, signal.SIGINT)
        run.finish(130).assert_nothing_is_left()
    assert "from step 0 " in run.err and f"--resume {run_id}" in run.err and "Traceback" not in run.err
    assert client.get_run(run_id).info.status == "KILLED"
    assert len(client.search_model_versions("name = 'chairs'")) == 1
    saved = folder.latest().position.step
    assert saved == max(metric.step for metric in client.get_metric_history(run_id, "loss/generators")) == 25

    for change, words in [(["--gamma", 3], "has --gamma"), (["--data", sketches_only.url], "not the data set")]:
        with train(home, "--resume", run_id, *change) as refused:
            assert words in refused.finish(2).err
    with train(home, "--resume", run_id) as resumed:
        assert resumed.finish().facts["run_id"] == run_id
    assert f"from step {saved} " in resumed.err
    assert [m.step for m in client.get_metric_history(run_id, "validation/score")].count(20) == 1
    last = [
        home / "runs" / each / "checkpoints" / "step-00000040" / "model.safetensors" for each in (run_id, first.run_id)
    ]
    assert last[0].read_bytes() == last[1].read_bytes()


def test_a_damaged_shard_fails_the_run_by_name_and_leaves_no_process(first, client, home, data, tmp_path):
    broken = SimpleNamespace(url=shutil.copytree(data.url, tmp_path / "set"))
    shard = broken.url / data.of("train", "photos")[1].file
    shard.write_bytes(shard.read_bytes()[::-1])
    with train(home, *flags(broken, "broken")) as run:
        run.finish(2).assert_nothing_is_left()
    assert f"photo2strokes: error: {shard}: its content does not match" in run.err and "Traceback" not in run.err
    assert client.get_run(re.search(r"Run (\w+):", run.err)[1]).info.status == "FAILED"


def test_too_many_workers_are_refused_before_ray_starts(tmp_path, data):
    with train(tmp_path, "--data", data.url, "--workers", 9999) as run:
        assert run.finish(2).err.startswith("photo2strokes: error: --workers 9999: each needs a")
    assert not (tmp_path / "mlflow.db").exists()


def test_processes_of_rays_that_miss_its_shutdown_are_ended(tmp_path):
    script = (
        "import psutil\n"
        "from photo2strokes.distributed.runtime import cluster\n"
        "with cluster.connect(with_gpus=False):\n"
        "    agents = [agent for child in psutil.Process().children() for agent in child.children()]\n"
        "    print(len([agent.suspend() for agent in agents]))"
    )
    with Started([sys.executable, "-c", script], tmp_path, {}) as run:
        run.finish().assert_nothing_is_left()
    assert int(run.out) > 0


def test_an_elastic_run_below_its_minimum_ends_and_can_be_resumed(data, tmp_path):
    flags = f"train --data {data.url} --recipe spatial --size tiny --device cpu --workers 2:3 --cores 1".split()
    with Started([sys.executable, "-c", ON_HALF_THE_CLUSTER, *flags], tmp_path, {}) as run:
        run.finish(1).assert_nothing_is_left()
    assert "had no room for them for 0.1 minutes" in run.err and f"--resume {id_of(run)}" in run.err
    assert "Traceback" not in run.err


def test_a_server_without_mlflow_3s_models_is_refused_before_a_run_is_made(servers, data, tmp_path):
    class Version2(BaseHTTPRequestHandler):
        """Hands on all but the routes that came with version 3. `make test-installs` tries a real 2.x."""

        def do_GET(self):
            path = self.path.replace("logged-models", "no-such-route")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            kind = {"Content-Type": "application/json"}
            answer = requests.request(self.command, servers.mlflow.url + path, data=body, headers=kind)
            self.send_response(answer.status_code)
            self.end_headers()
            self.wfile.write(answer.content)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Version2) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        store = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{proxy.server_port}"}
        with photo2strokes(f"train --data {data.url} {TINY} --name old", tmp_path, store, beside=HOST) as run:
            assert "must be version 3 or later" in run.finish(2).err
        proxy.shutdown()
    records = servers.mlflow.records
    assert not records.search_runs([records.get_experiment_by_name("old").experiment_id])


def test_packing_on_ray_gives_the_same_set_and_names_the_same_bad_file(raw_files, tmp_path):
    (shutil.copytree(raw_files[0], tmp_path / "photos") / "broken.png").write_text("no")
    flags = f"--photos photos --sketches {raw_files[1]} --pairs {raw_files[2]} --image-size 64"
    with chdir(tmp_path):
        expected = command("pack", "--out", "here", "--json", *flags.split()).facts
    with photo2strokes(f"pack {flags} --out there --workers 2", tmp_path) as run:
        run.finish(1).assert_nothing_is_left()
    assert "Packing on Ray" in run.err and len(expected["skipped"]) == 1
    assert run.facts | {"url": ""} == expected | {"url": ""}
