"""Connects to the Ray cluster that RAY_ADDRESS names, or else starts a private one.

Ray reads its environment variables on import, so this module imports it late, and no other may import it earlier.
"""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import loky
import psutil

from photo2strokes.common import retry
from photo2strokes.common.errors import InputError
from photo2strokes.distributed.runtime import capacity, signals, source_code
from photo2strokes.distributed.runtime.capacity import NodeGroup

LAUNCHER_CONFIG = "ray_bootstrap_config.yaml"  # `ray up` leaves the cluster's file under HOME on the head
WORKER_ENVIRONMENT = {
    # Otherwise glibc returns large blocks to the OS after every step, and page-faults them in again at the next.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(20 * 2**30),
    "MALLOC_ARENA_MAX": "1",  # Ray trains in a thread, whose own arena would ignore those two
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # transparent huge pages
    "OPENCV_FOR_THREADS_NUM": "1",  # otherwise each worker would start a thread for every core of its node
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one process less to start; preemption counts as a lost worker
}
# On a private cluster nothing reads metrics or task events, and prestarted processes lack the workers' environment.
UNUSED_FEATURES_OFF = {
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_worker_prestart": "0",
}


@dataclass(frozen=True)
class Cluster:
    nodes: list[NodeGroup]
    """The nodes at the cluster's maximum size."""
    package: Path
    """The copy of the source that the workers were sent."""
    rendezvous_folder: str | None
    """Where the workers of a private cluster rendezvous. None on any other cluster."""

    @property
    def code(self) -> str:
        return source_code.fingerprint(self.package)


def address() -> str | None:
    given = os.environ.get("RAY_ADDRESS")
    return None if given in ("", "local") else given  # for "local", Ray would start one with its own defaults


def private_environment() -> dict[str, str]:
    """Returns the variables that bind Ray to loopback, require a token and turn off usage reports."""
    return {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this means loopback only on Linux too
        "RAY_worker_maximum_startup_concurrency": "32",  # avoids a warning about a sweep's helper processes
        "GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }


def private_home(folder: Path) -> dict[str, str]:
    """Makes `folder` a HOME with an empty launcher config, without which Ray queries the cloud metadata addresses."""
    (folder / LAUNCHER_CONFIG).write_text("{}")
    return {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}


def this_machine(*, with_gpus: bool = True) -> NodeGroup:
    """Returns a private cluster's resources. It claims at least two cores, so the demo's two workers always fit."""
    return NodeGroup(max(2, int(loky.cpu_count())), import_module("torch").cuda.device_count() if with_gpus else 0)


@contextmanager
def connect(*, with_gpus: bool = True) -> Iterator[Cluster]:
    _set_switches()
    with tempfile.TemporaryDirectory(prefix="photo2strokes-") as scratch:
        package = source_code.copy_to(Path(scratch))
        # Put no secrets here: Ray logs these variables, and shows them in its dashboard.
        environment = WORKER_ENVIRONMENT | {retry.VARIABLE: str(retry.timeout())}
        options: dict[str, Any] = {
            "runtime_env": {"py_modules": [str(package)], "env_vars": environment},
            "log_to_driver": False,
            "logging_level": logging.ERROR,
        }
        others = set(psutil.Process().children())
        try:
            if address():
                _join(options)
                yield Cluster(_max_nodes(), package, None)
            else:
                _start(machine := this_machine(with_gpus=with_gpus), Path(scratch), options)
                yield Cluster([machine], package, scratch)
        finally:
            _shut_down(set(psutil.Process().children()) - others)


def _shut_down(started: set[psutil.Process]) -> None:
    """Shuts Ray down and kills the descendants of its processes, which do not always exit on their own."""
    import ray

    descendants = []
    for process in started:
        with suppress(psutil.Error):
            descendants += process.children(recursive=True)
    ray.shutdown()
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()


@cache
def _set_switches() -> None:
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # a call after shutdown must not start Ray with its own defaults
    os.environ["RAY_OVERRIDE_JOB_RUNTIME_ENV"] = "1"  # otherwise Ray rejects a job that sets one of our variables
    os.environ.update({} if address() else private_environment() | UNUSED_FEATURES_OFF)


def _join(options: dict[str, Any]) -> None:
    import ray

    try:
        with signals.sigterm_blocked():
            ray.init(address(), **options)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"RAY_ADDRESS={address()}: {error}") from error


def _start(machine: NodeGroup, scratch: Path, options: dict[str, Any]) -> None:
    import ray

    real_home = str(Path.home())
    options["runtime_env"]["env_vars"]["HOME"] = real_home  # for ~/.aws and caches
    os.environ.update(private_home(scratch))
    try:
        with signals.sigterm_blocked():
            ray.init(
                "local",
                num_cpus=machine.cores,
                num_gpus=machine.gpus,
                include_dashboard=False,
                object_store_memory=2**28,  # only reports and packed samples pass through it
                **options,
            )
    finally:
        os.environ["HOME"] = real_home


def _max_nodes() -> list[NodeGroup]:
    """Returns the nodes that the autoscaler of `ray up` may start, or else the live nodes."""
    import ray
    import yaml

    file = Path.home() / LAUNCHER_CONFIG
    launched = capacity.launcher_nodes(yaml.safe_load(file.read_text())) if file.exists() else []
    return launched or [NodeGroup.of(node["Resources"]) for node in ray.nodes() if node["Alive"]]
