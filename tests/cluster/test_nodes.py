"""`ray job submit` to two Ray nodes, which share nothing but S3 and an MLflow server."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import pytest

from photo2strokes.distributed.runtime import source_code
from tests.support import runs
from tests.support.lan import HEAD, Lan, Node
from tests.support.runs import FLAGS, HELD, LAST_WEIGHTS, id_of

pytestmark = pytest.mark.slow
BOTH_NODES = r"on 2 workers \(\S+ at 10.77.0.1[01]: cpu; \S+ at 10.77.0.1[01]: cpu\)"


@pytest.fixture(scope="module")
def lan(tmp_path_factory, data):
    with Lan(tmp_path_factory.mktemp("lan")) as lan:
        lan.head, lan.other = Node(lan, 0), Node(lan, 1)
        lan.head.start_ray()
        lan.other.start_ray()
        lan.s3.ready()
        lan.mlflow.ready()
        lan.in_bucket(f"s3.put('{data.url}/', 'bucket/data', recursive=True)")
        yield lan


def submit(lan, line):
    return lan.head.run(f"ray job submit -- {line}")


def stop(lan, job):
    with lan.head.run(f"ray job stop {re.search(r'raysubmit_[0-9A-Za-z]+', job.out)[0]}") as command:
        command.finish()


def facts_of(job):
    return json.loads(re.search(r"^\{.*\}$", job.finish().out, re.M)[0])


def last_weights(lan, job):
    return lan.in_bucket(f"hashlib.sha256(s3.cat('bucket/runs/{id_of(job)}/{LAST_WEIGHTS}')).hexdigest()")


def test_the_bare_command_trains_on_both_nodes_and_saves_when_the_job_is_stopped(lan):
    for node in (lan.head, lan.other):
        assert lan.ip(node, "route").split()[:3] == ["10.77.0.0/24", "dev", "eth0"]
        assert "default" not in lan.ip(node, "route")
    with submit(lan, "python jobs/train.py") as job:
        job.wait_for(lambda: "samples/s" in job.out)
        stop(lan, job)
        job.finish()
    assert re.search(BOTH_NODES, job.out) and f"--resume {id_of(job)}" in job.out
    run = lan.mlflow.records.get_run(id_of(job))
    assert (run.info.status, run.data.tags["code"]) == ("KILLED", source_code.fingerprint())
    wanted = {"data": "s3://bucket/data", "recipe": "freehand", "size": "small", "workers": "2", "batch": "4"}
    assert wanted.items() <= run.data.params.items()
    step = max(metric.step for metric in lan.mlflow.records.get_metric_history(id_of(job), "loss/generators"))
    assert lan.in_bucket(f"s3.exists('bucket/runs/{id_of(job)}/checkpoints/step-{step:08d}/checkpoint.json')") == "True"


def test_results_that_would_land_on_one_node_are_refused_with_the_fix(lan):
    with submit(lan, "env -u MLFLOW_TRACKING_URI -u PHOTO2STROKES_STORAGE python jobs/train.py") as job:
        assert re.search("several nodes.*pass --storage s3://.*set MLFLOW_TRACKING_URI", job.finish(1).out)
    assert "Run " not in job.out and not (lan.head.folder / "mlflow.db").exists()


def test_check_names_each_node_and_leaves_no_run(lan):
    with submit(lan, "python jobs/train.py --check --name checked --json") as job:
        assert sorted(node.split()[-1] for node in facts_of(job)["nodes"]) == [HEAD, lan.other.address]
    assert not lan.mlflow.records.search_runs([lan.mlflow.records.get_experiment_by_name("checked").experiment_id])
    assert ".check" not in lan.in_bucket("s3.find('bucket/runs')")


@pytest.mark.parametrize(
    ("flags", "words"),
    [("--storage {disk}/mine", "is not the folder that the driver sees"), ("--data {disk}/set", "driver's disk only")],
)
def test_a_node_that_lacks_the_drivers_folder_is_named(lan, data, flags, words):
    shutil.copytree(data.url, lan.head.folder / "set", dirs_exist_ok=True)
    with submit(lan, f"python jobs/train.py --check {flags.format(disk=lan.disk)}") as job:
        assert re.search(rf"error: on \S+ at {lan.other.address}: .*{words}", job.finish(1).out)


def test_a_node_that_cannot_reach_mlflow_is_named(lan):
    port = lan.mlflow.url.rpartition(":")[2]
    lan.ip(lan.other, rule := f"rule add ipproto tcp dport {port} prohibit")
    try:
        with submit(lan, "python jobs/train.py --check") as job:
            assert f"at {lan.other.address}: MLflow at {lan.mlflow.url} does not answer" in job.finish(1).out
    finally:
        lan.ip(lan.other, rule.replace("add", "del"))


def test_pack_spreads_a_bucket_over_the_nodes(lan, raw_files, data):
    lan.in_bucket(f"s3.put('{Path(raw_files[0]).parent}/', 'bucket/raw', recursive=True)")
    photos, sketches, pairs = (f"s3://bucket/raw/{Path(file).name}" for file in raw_files)
    inputs = f"--photos {photos} --sketches {sketches} --pairs {pairs} --validation 0.15 --test 0.15 --image-size 64"
    with submit(lan, f"python jobs/pack.py {inputs} --max-points 20 --out s3://bucket/again --workers 2 --json") as job:
        assert facts_of(job)["counts"] == data.counts()
    assert "Packing on Ray" in job.out


def test_a_sweep_from_a_model_uses_both_nodes_and_outlasts_mlflow(lan, trained):
    lan.gate.hold_at(5)
    lan.in_bucket(f"s3.put('{trained}/', 'bucket/first', recursive=True)")
    flags = "--init s3://bucket/first --trials 2 --steps 20 --validations 1 --name swept --json"
    with submit(lan, f"python jobs/sweep.py {flags}") as job:
        job.wait_for(lambda: job.out.count("Training from") == 2)
        lan.mlflow.kill()
        lan.gate.release(5)
        job.wait_for(lambda: "s for MLflow" in job.out)
        lan.mlflow.start()
        facts = facts_of(job)
    assert set(re.findall(r"Trial .* at (\S+): cpu", job.out)) == {HEAD, lan.other.address}
    records = lan.mlflow.records
    parent, *children = records.search_runs([records.get_experiment_by_name("swept").experiment_id])[::-1]
    assert [run.info.status for run in (parent, *children)] == ["FINISHED"] * 3
    assert {run.data.metrics["best_score"] for run in children} == {trial["score"] for trial in facts["trials"]}
    assert facts["model_uri"] == "models:/swept/1"
    assert "init: s3://bucket/first" in lan.in_bucket(f"s3.read_text('{facts['config']}')")


def test_a_run_waits_for_a_lost_node_to_be_replaced(lan, undisturbed):
    lan.gate.hold_at(HELD)
    with submit(lan, f"python jobs/train.py {FLAGS} --name replaced --json") as job:
        lan.gate.wait(job, HELD)
        lan.ip(lan.switch, f"link set {lan.other.link} down")  # as in a power cut, no connection is closed
        lan.other.ray.kill()
        job.wait_for(lambda: "worker was lost" in job.out)
        lan.gate.release(HELD)
        lan.ip(lan.switch, f"link set {lan.other.link} up")
        lan.other.start_ray()
        assert facts_of(job)["model_uri"] == "models:/replaced/1"
    assert re.search(rf"from step 10 {BOTH_NODES}", job.out)
    assert last_weights(lan, job) == hashlib.sha256(undisturbed).hexdigest()
    runs.assert_one_whole_record(lan.mlflow.records, id_of(job), "replaced")


def test_an_elastic_run_shrinks_and_grows_with_its_batch_fixed(lan):
    lan.gate.hold_at(35, 65)
    with submit(
        lan, "python jobs/train.py --recipe spatial --size tiny --workers 1:2 --steps 9000 --validations 300 --name e"
    ) as job:
        lan.gate.wait(job, 35)
        lan.other.ray.kill()
        lan.gate.release(35)
        lan.gate.wait(job, 65)
        lan.other.start_ray()
        job.wait_for(lambda: len(re.findall(BOTH_NODES, job.out)) == 2)
        stop(lan, job)
        lan.gate.release(65)
    starts = [int(step) for step in re.findall(r"Training from step (\d+)", job.out)]
    assert starts == [0, 30, 60] and "from step 30 on 1 worker " in job.out
    assert {"workers": "1:2", "batch": "8"}.items() <= lan.mlflow.records.get_run(id_of(job)).data.params.items()


def test_a_sweep_gets_its_workers_on_a_cluster_with_one_trials_gpu(lan):
    """The GPU exists only in Ray's books, so the first worker to get it must say so, and not hang."""
    lan.other.ray.kill()
    lan.other.start_ray("--num-cpus 1 --num-gpus 1", CUDA_VISIBLE_DEVICES="99")
    with submit(lan, "python jobs/sweep.py --recipe spatial --size tiny --trials 2") as job:
        assert re.search(rf"error: on \S+ at {lan.other.address}: Ray lists a GPU that torch", job.finish(1).out)
    assert "device cuda" in job.out
