"""The actor that passes messages between driver and workers. Only the driver logs to MLflow, so no step waits on it."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup


def on_this_node() -> dict[str, Any]:
    """Returns Ray options that pin a task or an actor to the driver's node, and reserve no core."""
    return {"num_cpus": 0, "label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}


class _Mailbox:
    """Holds a message queue and a stop signal for each run; a sweep has several runs."""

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
        """Waits until the run is asked to stop."""
        if not self.all_stopped:
            await self.stops[run].wait()

    async def arrive(self, run: str, group: PlacementGroup) -> bool:
        """Records the run's placement group. Returns whether earlier workers of this command passed their checks."""
        self.groups[run] = group
        return self.checks_passed

    async def pass_checks(self) -> None:
        self.checks_passed = True

    async def anyone_has_workers(self) -> bool:
        return bool(self.groups)

    async def free(self, run: str) -> None:
        """Removes the run's placement group. Without a dashboard, Ray keeps it reserved after a controller dies."""
        if group := self.groups.pop(run, None):
            ray.util.remove_placement_group(group)


def open_mailbox() -> Any:
    # Each start of a run's workers leaves one call waiting in `stopped`.
    return ray.remote(_Mailbox).options(max_concurrency=10**6, **on_this_node()).remote()
