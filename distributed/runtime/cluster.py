"""Connects to the Ray cluster that RAY_ADDRESS names, or else starts a private one.

Ray reads its switches when it is imported, so this module imports it late, and nothing may before.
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
    # glibc would hand large blocks back after every step, and fault them in again at the next.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(20 * 2**30),
    "MALLOC_ARENA_MAX": "1",  # Ray trains in a thread, whose own arena would ignore those two
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # transparent huge pages
    "OPENCV_FOR_THREADS_NUM": "1",  # or each worker would start a thread for every core of its node
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one process less to start; a preempted worker is just a lost one
}
# On a private cluster nothing reads metrics or task events, and a process started ahead lacks the workers' environment.
IDLE_WORK_OFF = {
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_worker_prestart": "0",
}


@dataclass(frozen=True)
class Cluster:
    nodes: list[NodeGroup]
    """The most that it can have."""
    package: Path
    """The copy of the source that the workers were sent."""
    rendezvous_folder: str | None
    """Set on a private cluster."""

    @property
    def code(self) -> str:
        return source_code.fingerprint(self.package)


def address() -> str | None:
    given = os.environ.get("RAY_ADDRESS")
    return None if given in ("", "local") else given  # for "local", Ray would start one with its own defaults


def private_environment() -> dict[str, str]:
    """Keeps Ray on loopback, behind a token, and from reporting usage."""
    return {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this means loopback only on Linux too
        "RAY_worker_maximum_startup_concurrency": "32",  # or a sweep's helper processes draw a warning
        "GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }


def private_home(folder: Path) -> dict[str, str]:
    """Ray asks the cloud metadata addresses where it runs, unless it finds this file under HOME."""
    (folder / LAUNCHER_CONFIG).write_text("{}")
    return {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}


def this_machine(*, with_gpus: bool = True) -> NodeGroup:
    """What a private cluster has: two cores at least, so that the demo's two workers also run on one."""
    return NodeGroup(max(2, int(loky.cpu_count())), import_module("torch").cuda.device_count() if with_gpus else 0)


@contextmanager
def connect(*, with_gpus: bool = True) -> Iterator[Cluster]:
    _set_switches()
    with tempfile.TemporaryDirectory(prefix="photo2strokes-") as scratch:
        package = source_code.copy_to(Path(scratch))
        # Never a key or a password: Ray logs these, and shows them in its dashboard.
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
                yield Cluster(_nodes_at_most(), package, None)
            else:
                _start(machine := this_machine(with_gpus=with_gpus), Path(scratch), options)
                yield Cluster([machine], package, scratch)
        finally:
            _shut_down(set(psutil.Process().children()) - others)


def _shut_down(started: set[psutil.Process]) -> None:
    """Ray ends what it started itself, and trusts their children to notice. Now and then one lingers instead."""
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
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # or a call after the shutdown would start Ray with its own defaults
    os.environ["RAY_OVERRIDE_JOB_RUNTIME_ENV"] = "1"  # or a job that sets one of our variables would be refused
    os.environ.update({} if address() else private_environment() | IDLE_WORK_OFF)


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


def _nodes_at_most() -> list[NodeGroup]:
    """What the autoscaler of `ray up` may start, or else the present nodes."""
    import ray
    import yaml

    file = Path.home() / LAUNCHER_CONFIG
    launched = capacity.launcher_nodes(yaml.safe_load(file.read_text())) if file.exists() else []
    return launched or [NodeGroup.of(node["Resources"]) for node in ray.nodes() if node["Alive"]]
