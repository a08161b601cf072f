"""`ray job submit` to a head that was started by hand, as the docs describe."""

import re
import shutil
from types import SimpleNamespace

import pytest

from photo2strokes.distributed.runtime import cluster, source_code
from photo2strokes.distributed.tracking.mlflow_store import mlflow
from tests.support.helpers import ROOT
from tests.support.processes import Started
from tests.support.servers import free_ports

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
def head(tmp_path_factory, data):
    folder, (port, dashboard, agent) = tmp_path_factory.mktemp("head"), free_ports(3)
    environment = cluster.private_environment() | cluster.private_home(folder)
    environment |= {
        "PHOTO2STROKES_HOME": str(folder),
        "PHOTO2STROKES_DATA": data.url,
        "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}",
    }
    ports = f"--port {port} --dashboard-port {dashboard} --dashboard-agent-listen-port {agent}"
    start = f"ray start --head --block --num-cpus 4 --num-gpus 0 --object-store-memory {2**28} {ports}"
    with Started(start.split(), folder, environment) as node:
        node.wait_for(lambda: "Ray runtime started" in node.out + node.err)

        def run(line, cwd=ROOT):
            return Started(line.split(), folder, environment, cwd, beside=node)

        yield SimpleNamespace(folder=folder, run=run)


def run_of(head, job):
    return mlflow.MlflowClient(f"sqlite:///{head.folder}/mlflow.db").get_run(re.search(r"Run (\w+):", job.out)[1])


def test_every_process_runs_the_working_dir_and_not_the_installed_copy_and_a_lost_helper_is_replaced(head, tmp_path):
    for folder in ("photo2strokes", "data_shards", "model", "distributed", "jobs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    objective = tmp_path / "model" / "objective.py"
    objective.write_text(objective.read_text().replace('"cycle_photo"', '"renamed_in_the_copy"'))
    with (tmp_path / "data_shards" / "synthetic" / "painting.py").open("a") as painting:
        painting.write(f"KILLED = {str(tmp_path / 'killed')!r}\n{KILL_THE_FIRST_HELPER}")
    with head.run(
        'ray job submit --working-dir . --runtime-env-json {"env_vars":{"PHOTO2STROKES_PATIENCE":"9"}} '
        "-- python jobs/train.py --size tiny --steps 10 --validations 1 --workers 1",
        tmp_path,
    ) as job:
        assert "Registered models:/photo2strokes/1" in job.finish().out
    assert re.search("worker was lost.*a helper process was killed", job.out)
    run = run_of(head, job)
    assert "loss/renamed_in_the_copy" in run.data.metrics
    assert run.data.tags["code"] != source_code.fingerprint()


def test_more_workers_than_the_cluster_has_fail_the_job(head):
    with head.run("ray job submit -- python jobs/train.py --workers 5") as job:
        assert "error: --workers 5: each needs a CPU core, and the cluster can have at most 4" in job.finish(1).out
