"""Connects to the Ray cluster that RAY_ADDRESS names, or else starts a private one.

Ray reads its switches when it is imported, so this module imports it late, and nothing may before.
"""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from photo2strokes.data_shards.errors import InputError
from photo2strokes.distributed import capacity, source_code
from photo2strokes.distributed.capacity import NodeGroup, Plan
from photo2strokes.model.settings import Settings

LAUNCHER_CONFIG = "ray_bootstrap_config.yaml"  # `ray up` leaves the cluster's file under HOME on the head
WORKER_ENVIRONMENT = {
    # glibc would hand large blocks back after every step, and fault them in again at the next.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(20 * 2**30),
}


@dataclass(frozen=True)
class Cluster:
    plan: Plan
    package: Path
    """The copy of the source that the workers were sent."""
    code: str
    """Its fingerprint."""
    rendezvous_folder: Path | None
    """Set on a private cluster, whose workers meet through a file instead of a port."""


def private_environment() -> dict[str, str]:
    """Keeps Ray on loopback, behind a token, and from reporting usage."""
    return {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this means loopback only on Linux too
        "GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }


def private_home(folder: Path) -> dict[str, str]:
    """Ray asks the cloud metadata addresses where it runs, unless it finds this file under HOME."""
    (folder / LAUNCHER_CONFIG).write_text("{}")
    return {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}


@contextmanager
def connect(settings: Settings) -> Iterator[Cluster]:
    address = os.environ.get("RAY_ADDRESS")
    if not address:
        os.environ.update(private_environment())
    import ray

    with tempfile.TemporaryDirectory(prefix="photo2strokes-") as scratch:
        package = source_code.copy_to(Path(scratch))
        options: dict[str, Any] = {
            "runtime_env": {"py_modules": [str(package)], "env_vars": dict(WORKER_ENVIRONMENT)},
            "log_to_driver": False,
            "logging_level": logging.ERROR,
        }
        try:
            plan = _join(address, settings, options) if address else _start(settings, Path(scratch), options)
            yield Cluster(plan, package, source_code.fingerprint(package), None if address else Path(scratch))
        finally:
            ray.shutdown()


def _join(address: str, settings: Settings, options: dict[str, Any]) -> Plan:
    import ray

    try:
        ray.init(address, **options)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"RAY_ADDRESS={address}: {error}") from error
    return capacity.plan(settings, _nodes_at_most())


def _start(settings: Settings, scratch: Path, options: dict[str, Any]) -> Plan:
    import ray
    import torch
    from ray._private.utils import get_num_cpus

    # Two at least, so that the demo's two workers also run on one core.
    machine = NodeGroup(max(2, int(get_num_cpus())), torch.cuda.device_count())
    plan = capacity.plan(settings, [machine])
    real_home = str(Path.home())
    options["runtime_env"]["env_vars"]["HOME"] = real_home  # for ~/.aws and caches
    os.environ.update(private_home(scratch))
    try:
        ray.init(
            "local",
            num_cpus=machine.cores,
            num_gpus=machine.gpus,
            include_dashboard=False,
            object_store_memory=2**28,  # only reports pass through it
            **options,
        )
    finally:
        os.environ["HOME"] = real_home
    return plan


def _nodes_at_most() -> list[NodeGroup]:
    """What the autoscaler of `ray up` may start, or else the present nodes."""
    import ray
    import yaml

    file = Path.home() / LAUNCHER_CONFIG
    launched = capacity.launcher_nodes(yaml.safe_load(file.read_text())) if file.exists() else []
    return launched or [NodeGroup.of(node["Resources"]) for node in ray.nodes() if node["Alive"]]
