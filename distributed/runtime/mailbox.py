"""The actor between a command and its workers. Only the command talks to MLflow, so that never holds up a step."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup


def on_this_node() -> dict[str, Any]:
    """Options for a task or an actor that runs beside the driver, and takes no core from a worker."""
    return {"num_cpus": 0, "label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}


class _Boxes:
    """One for each run; a sweep has several."""

    def __init__(self) -> None:
        self.messages: defaultdict[str, asyncio.Queue[object]] = defaultdict(asyncio.Queue)
        self.stops: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self.groups: dict[str, PlacementGroup] = {}
        self.all_stopped = self.checks_passed = False

    async def post(self, run: str, message: object) -> None:
        self.messages[run].put_nowait(message)

    async def collect(self, run: str, seconds: float) -> list[object]:
        with suppress(TimeoutError):
            first = await asyncio.wait_for(self.messages[run].get(), seconds)
            return [first, *(self.messages[run].get_nowait() for _ in range(self.messages[run].qsize()))]
        return []

    async def stop(self, run: str) -> None:
        self.stops[run].set()

    async def stop_all(self) -> None:
        self.all_stopped = True
        for stop in self.stops.values():
            stop.set()

    async def stopped(self, run: str) -> None:
        """Returns when the run is to stop."""
        if not self.all_stopped:
            await self.stops[run].wait()

    async def arrive(self, run: str, group: PlacementGroup) -> bool:
        """Whether earlier workers of this command passed their checks."""
        self.groups[run] = group
        return self.checks_passed

    async def pass_checks(self) -> None:
        self.checks_passed = True

    async def anyone_has_workers(self) -> bool:
        return bool(self.groups)

    async def free(self, run: str) -> None:
        """If its controller died, Ray would keep a run's cores reserved, unless it has a dashboard."""
        if group := self.groups.pop(run, None):
            ray.util.remove_placement_group(group)


def open_mailbox() -> Any:
    # Each start of a run's workers leaves one call waiting in `stopped`.
    return ray.remote(_Boxes).options(max_concurrency=10**6, **on_this_node()).remote()
