"""Plans how many workers fit a cluster at its maximum size, and the resources of each."""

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
    """Returns the maximum nodes that a `ray up` config allows. GPU nodes count first towards its `max_workers`."""
    types = config.get("available_node_types", {})
    if not types:
        return []
    groups, left = [NodeGroup.of(types[config["head_node_type"]]["resources"])], config["max_workers"]
    for kind in sorted(types.values(), key=lambda kind: -kind["resources"].get("GPU", 0)):
        groups.append(NodeGroup.of(kind["resources"], min(left, kind.get("max_workers", left))))
        left -= groups[-1].count
    return groups


def plan(settings: Settings, nodes: Sequence[NodeGroup], trials_at_once: int | None = None) -> Plan:
    """Chooses the device, workers and cores. A sweep's trials default to one worker each, as that scales best."""
    device = settings.device or ("cuda" if any(group.gpus and group.count for group in nodes) else "cpu")

    def room(cores: int) -> int:
        return sum(g.count * min(g.cores // cores, g.gpus if device == "cuda" else g.cores) for g in nodes)

    max_workers = room(settings.cores or 1)
    default = 1 if trials_at_once else max_workers if device == "cuda" else MAX_DEFAULT_CPU_WORKERS
    default = max(1, min(max_workers, default, settings.batch or default))
    wanted = settings.workers or Workers(default, default)
    if wanted.minimum > max_workers:
        cores_each = f"{settings.cores} CPU cores" if (settings.cores or 1) > 1 else "a CPU core"
        unit = f"a GPU and {cores_each}" if device == "cuda" else cores_each
        raise InputError(f"--workers {wanted}: each needs {unit}, and the cluster can have at most {max_workers}")
    workers = min(wanted.maximum, max_workers)
    concurrent = min(trials_at_once or 1, max_workers // workers)
    cores = settings.cores or max(n for n in range(1, MAX_CORES_PER_WORKER + 1) if room(n) >= workers * concurrent)
    return Plan(settings.resolved(device, workers, cores), concurrent)
