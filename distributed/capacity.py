"""How many workers a cluster can ever run, and what each of them gets."""

from collections.abc import Sequence
from dataclasses import dataclass

from photo2strokes.data_shards.errors import InputError
from photo2strokes.model.settings import Settings

MAX_CORES_A_WORKER = 8  # more threads do not speed up a step, nor does a GPU's loader need them
MAX_DEFAULT_CPU_WORKERS = 8
MAX_DEFAULT_GPU_WORKERS = 64  # an autoscaler may have no limit


@dataclass(frozen=True)
class NodeGroup:
    cores: int
    gpus: int
    count: int = 1


@dataclass(frozen=True)
class Plan:
    settings: Settings
    """Completed."""
    cores_a_worker: int


def plan(settings: Settings, nodes: Sequence[NodeGroup]) -> Plan:
    device = settings.device or ("cuda" if any(group.gpus and group.count for group in nodes) else "cpu")

    def room(cores: int) -> int:
        return sum(g.count * min(g.cores // cores, g.gpus if device == "cuda" else g.cores) for g in nodes)

    usual = MAX_DEFAULT_GPU_WORKERS if device == "cuda" else MAX_DEFAULT_CPU_WORKERS
    workers = settings.workers or max(1, min(room(1), usual, settings.batch or usual))
    if workers > room(1):
        unit = "a GPU" if device == "cuda" else "a CPU core"
        raise InputError(f"--workers {workers}: each needs {unit}, and the cluster can have at most {room(1)}")
    cores = max(cores for cores in range(1, MAX_CORES_A_WORKER + 1) if room(cores) >= workers)
    return Plan(settings.completed(device, workers), cores)
