"""`ray job submit` to a head that was started by hand, with real S3 and MLflow servers: `make test`'s one cluster."""

import re
import shutil
import tempfile
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from fsspec import filesystem

from photo2strokes import Sketcher
from photo2strokes.common import storage
from photo2strokes.distributed.runs.run_folder import RunFolder
from photo2strokes.distributed.runtime import cluster, source_code
from photo2strokes.distributed.tracking.mlflow_store import mlflow
from tests.support import runs
from tests.support.gate import Gate
from tests.support.helpers import ROOT, objective_of
from tests.support.processes import HOST, Started
from tests.support.runs import FLAGS, HELD, LAST_WEIGHTS, id_of
from tests.support.servers import BUCKET, free_ports, in_use

KILL_THE_FIRST_HELPER = """
import multiprocessing, os, time
def paint(*arguments, paint=paint):
    while not os.path.exists(KILLED):
        if multiprocessing.current_process().name.startswith("Loky"):
            os.mkdir(KILLED)
            os.kill(os.getpid(), 9)
        time.sleep(0.1)
    return paint(*arguments)
"""


@pytest.fixture(scope="module")
def head(tmp_path_factory, data, s3_server, mlflow_server):
    folder, (port, dashboard, agent) = tmp_path_factory.mktemp("h"), free_ports(3)
    gate = Gate(folder / "gate")
    environment = cluster.private_environment() | cluster.private_home(folder) | gate.environment
    environment |= s3_server.environment | mlflow_server.environment | cluster.UNUSED_FEATURES_OFF
    environment |= {
        "PHOTO2STROKES_HOME": str(folder),
        "PHOTO2STROKES_DATA": data.url,
        "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}",
    }
    ports = f"--port {port} --dashboard-port {dashboard} --dashboard-agent-listen-port {agent}"
    start = f"ray start --head --block --no-monitor --num-cpus 4 --num-gpus 0 --object-store-memory {2**28} {ports}"
    with (
        tempfile.TemporaryDirectory(prefix="r") as logs,  # short, for Ray's sockets
        Started(start.split(), folder, environment | {"RAY_TMPDIR": logs}, beside=HOST) as node,
    ):
        node.wait_for(lambda: "Ray runtime started" in node.out + node.err)

        def run(line, cwd=ROOT):
            return Started(line.split(), folder, environment, cwd, beside=HOST)

        yield SimpleNamespace(folder=folder, logs=Path(logs), node=node, gate=gate, run=run)


@pytest.fixture(scope="module")
def job(head, data, s3_server, mlflow_server):
    """A finished job on two workers, with its data and checkpoints in S3. One worker was killed on the way."""
    with pytest.MonkeyPatch.context() as patch:
        for server in (s3_server, mlflow_server):
            in_use(server, patch)
        place = f"{BUCKET}/{uuid.uuid4().hex}"
        filesystem("s3").put(f"{data.url}/", f"{place}/data", recursive=True)
    head.gate.hold_at(HELD)
    places = f"--data {place}/data --storage {place}/runs --cache 1 --name killed"
    with head.run(f"ray job submit -- python jobs/train.py {FLAGS} {places}") as job:
        head.gate.wait(job, HELD)
        head.node.named("RayTrainWorker")[-1].kill()
        head.gate.release(HELD)
        job.finish()
    job.folder = RunFolder(f"{place}/runs/{id_of(job)}")
    return job


def test_a_killed_worker_is_replaced_and_the_weights_are_an_undisturbed_runs(job, servers, undisturbed):
    assert re.search(r"from step 0 on 2 workers.*worker was lost.*from step 10 on 2 workers", job.out, re.S)
    assert "Traceback" not in job.out
    assert storage.read(f"{job.folder.url}/{LAST_WEIGHTS}") == undisturbed


def test_mlflow_has_one_whole_run_and_its_best_checkpoint_draws_from_the_registry(job, servers, data, raw_files):
    runs.assert_one_whole_record(servers.mlflow.records, id_of(job), "killed")
    run = servers.mlflow.records.get_run(id_of(job))
    assert {"data_hash": data.hash, "workers": "2", "batch": "3"}.items() <= run.data.params.items()
    assert {f"loss/{term.name}" for term in objective_of("spatial").terms} < run.data.metrics.keys()
    scores = servers.mlflow.records.get_metric_history(id_of(job), "validation/score")
    best = max(scores, key=lambda score: (score.value, score.step)).step
    photo = f"{raw_files[0]}/00000.png"
    expected = Sketcher.load(f"{job.folder.url}/checkpoints/step-{best:08d}").draw(photo).svg()
    try:
        assert Sketcher.load("models:/killed@champion").draw(photo).svg() == expected
    finally:
        mlflow.set_tracking_uri(None)


def test_shards_are_cached_and_no_secret_is_kept(job, head, servers):
    assert list((head.folder / "cache").glob("*.tar"))
    objects = filesystem("s3").cat(filesystem("s3").find(BUCKET))
    assert any(name.startswith("bucket/mlflow/") and name.endswith("/MLmodel") for name in objects)
    logs = [file for file in head.logs.rglob("*") if file.is_file()]
    assert len(logs) > 10
    files = [*logs, job.out_file, job.err_file, servers.mlflow.folder / "mlflow.db"]
    for name, content in (objects | {file: file.read_bytes() for file in files}).items():
        assert servers.s3.secret.encode() not in content and servers.mlflow.password.encode() not in content, name


@pytest.mark.slow
def test_every_process_runs_the_working_dir_and_not_the_installed_copy_and_a_lost_helper_is_replaced(
    head, servers, tmp_path
):
    for folder in ("photo2strokes", "data_shards", "model", "distributed", "jobs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    objective = tmp_path / "model" / "objective.py"
    objective.write_text(objective.read_text().replace('"cycle_photo"', '"renamed_in_the_copy"'))
    with (tmp_path / "data_shards" / "synthetic" / "painting.py").open("a") as painting:
        painting.write(f"KILLED = {str(tmp_path / 'killed')!r}\n{KILL_THE_FIRST_HELPER}")
    with head.run(
        'ray job submit --working-dir . --runtime-env-json {"env_vars":{"PHOTO2STROKES_PATIENCE":"9"}} '
        "-- python jobs/train.py --recipe spatial --size tiny --steps 10 --validations 1 --workers 1 --name copy",
        tmp_path,
    ) as job:
        assert "Registered models:/copy/1" in job.finish().out
    assert re.search("worker was lost.*a helper process was killed", job.out)
    run = servers.mlflow.records.get_run(id_of(job))
    assert "loss/renamed_in_the_copy" in run.data.metrics
    assert run.data.tags["code"] != source_code.fingerprint()


@pytest.mark.slow
def test_more_workers_than_the_cluster_has_fail_the_job(head):
    with head.run("ray job submit -- python jobs/train.py --workers 5") as job:
        assert "error: --workers 5: each needs a CPU core, and the cluster can have at most 4" in job.finish(1).out
