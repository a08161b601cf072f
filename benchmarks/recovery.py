"""Times how one default run on two nodes recovers from each fault, and counts the bytes between the nodes.

It uses the tests' nodes and servers: run `python -m benchmarks.recovery DATA` in a checkout after `make test`.
"""

import argparse
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support import lan as lans
from tests.support import runs

os.environ.update(AWS_EC2_METADATA_DISABLED="true", MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="")

STEPS_COUNTED = 20


@contextmanager
def timed(what: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    print(f"{what}: {time.perf_counter() - began:.0f} s", flush=True)


def wait_for_first_report(job: Any, starts: int) -> None:
    """Waits for the first report after the workers' start number `starts`, which comes ten steps in."""
    job.wait_for(lambda: len(re.findall(r"Training from.*\n.*\| step", job.out)) >= starts)


def count_bytes(lan: Any, node: Any, job: Any) -> None:
    def at_next_report(after: int) -> tuple[int, int]:
        def step() -> int:
            return max((each.step for each in records.get_metric_history(run_id, "loss/generators")), default=0)

        job.wait_for(lambda: step() > after)
        return step(), json.loads(lan.ip(node, "-json -s link show eth0"))[0]["stats64"]["tx"]["bytes"]

    records, run_id = lan.mlflow.records, runs.id_of(job)
    first, sent = at_next_report(10)
    last, sent_later = at_next_report(first + STEPS_COUNTED - 1)
    megabytes = (sent_later - sent) / (last - first) / 1e6
    print(f"Sent by the second node, steps {first} to {last}: {megabytes:.1f} MB per step")


def measure(lan: Any, data: str) -> None:
    head, other = lans.Node(lan, 0), lans.Node(lan, 1)
    head.start_ray()
    other.start_ray()
    lan.s3.ready()
    lan.mlflow.ready()
    lan.in_bucket(f"s3.put({data + '/'!r}, 'bucket/data', recursive=True)")
    with timed("From `ray job submit` to step 10"):
        job = lan.enter_context(head.run("ray job submit -- python jobs/train.py --recipe spatial"))
        wait_for_first_report(job, 1)
    count_bytes(lan, other, job)
    with timed("From a killed worker to ten new steps"):
        other.ray.named("RayTrainWorker")[0].kill()
        wait_for_first_report(job, 2)
    with timed("From a node's power cut until it is noticed"):
        lan.ip(lan.switch, f"link set {other.link} down")
        other.ray.kill()
        job.wait_for(lambda: job.out.count("worker was lost") == 2)
    with timed("From the new node's `ray start` to ten new steps"):
        lan.ip(lan.switch, f"link set {other.link} up")
        other.start_ray()
        wait_for_first_report(job, 3)
    run_id = runs.id_of(job)
    with timed("From a killed driver, by `--resume`, to ten new steps"):
        next(process for process in head.ray.named("python jobs/train.py") if process.name() == "python").kill()
        job = lan.enter_context(head.run(f"ray job submit -- python jobs/train.py --resume {run_id}"))
        wait_for_first_report(job, 1)
    (driver,) = (process for process in head.ray.named("python jobs/train.py") if process.name() == "python")
    with timed("From SIGTERM until it has saved and closed its run"):
        driver.terminate()
        job.wait_until(lambda: lan.mlflow.records.get_run(run_id).info.status == "KILLED")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of a packed data set")
    data = str(parser.parse_args().data.resolve())
    with tempfile.TemporaryDirectory() as scratch, lans.Lan(Path(scratch)) as lan:
        measure(lan, data)


if __name__ == "__main__":
    main()
