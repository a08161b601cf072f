"""How many workers a cluster can ever run, and what each of them gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from photo2strokes.common.errors import InputError
from photo2strokes.model.training.settings import ResolvedSettings, Settings, Workers

MAX_CORES_PER_WORKER = 8  # more threads do not speed up a step, nor does a GPU's loader need them
MAX_DEFAULT_CPU_WORKERS = 8


@dataclass(frozen=True)
class NodeGroup:
    cores: int
    gpus: int
    count: int = 1

    @classmethod
    def of(cls, resources: Mapping[str, float], count: int = 1) -> Self:
        return cls(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), count)


@dataclass(frozen=True)
class Plan:
    settings: ResolvedSettings
    trials_at_once: int


def launcher_nodes(config: Mapping[str, Any]) -> list[NodeGroup]:
    """The most that a cluster file allows. Where its overall limit binds, GPU nodes are counted first."""
    types = config.get("available_node_types", {})
    if not types:
        return []
    groups, left = [NodeGroup.of(types[config["head_node_type"]]["resources"])], config["max_workers"]
    for kind in sorted(types.values(), key=lambda kind: -kind["resources"].get("GPU", 0)):
        groups.append(NodeGroup.of(kind["resources"], min(left, kind.get("max_workers", left))))
        left -= groups[-1].count
    return groups


def plan(settings: Settings, nodes: Sequence[NodeGroup], trials_at_once: int | None = None) -> Plan:
    """For a sweep, `trials_at_once` is the most that is wanted. Its trials get one worker each, which wastes least."""
    device = settings.device or ("cuda" if any(group.gpus and group.count for group in nodes) else "cpu")

    def room(cores: int) -> int:
        return sum(g.count * min(g.cores // cores, g.gpus if device == "cuda" else g.cores) for g in nodes)

    most = room(settings.cores or 1)
    default = 1 if trials_at_once else most if device == "cuda" else MAX_DEFAULT_CPU_WORKERS
    default = max(1, min(most, default, settings.batch or default))
    wanted = settings.workers or Workers(default, default)
    if wanted.least > most:
        cores_each = f"{settings.cores} CPU cores" if (settings.cores or 1) > 1 else "a CPU core"
        unit = f"a GPU and {cores_each}" if device == "cuda" else cores_each
        raise InputError(f"--workers {wanted}: each needs {unit}, and the cluster can have at most {most}")
    workers = min(wanted.most, most)
    together = min(trials_at_once or 1, most // workers)
    cores = settings.cores or max(n for n in range(1, MAX_CORES_PER_WORKER + 1) if room(n) >= workers * together)
    return Plan(settings.resolved(device, workers, cores), together)
