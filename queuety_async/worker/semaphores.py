"""Each concurrency group's semaphore inside one worker.

The database counts a group across workers. This count holds even when a lost lease has let the
database forget a job that is still running here.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from queuety_async.limits.demands import Demand, is_group_slot

Work = Callable[[], Awaitable[Any]]


class GroupSemaphores:
    def __init__(self) -> None:
        self._semaphores: dict[Demand, asyncio.Semaphore] = {}
        self._users: dict[Demand, int] = {}

    def run(
        self, demands: Sequence[Demand], overrides: Mapping[str, int] | None, work: Work
    ) -> Awaitable[Any]:
        """Call `work` within the groups among these demands, taken in one order by every job."""
        groups = [demand for demand in demands if is_group_slot(demand)]
        if overrides:
            groups = [replace(g, limit=overrides.get(g.gate, g.limit)) for g in groups]
        if len(groups) > 1:
            groups.sort(key=lambda demand: demand.gate)
        return self._within(groups, work) if groups else work()

    async def _within(self, groups: Sequence[Demand], work: Work) -> Any:
        group = groups[0]
        if (semaphore := self._semaphores.get(group)) is None:
            semaphore = self._semaphores[group] = asyncio.Semaphore(group.limit)
        self._users[group] = self._users.get(group, 0) + 1
        try:
            async with semaphore:
                return await (self._within(groups[1:], work) if groups[1:] else work())
        finally:
            if users := self._users.pop(group) - 1:
                self._users[group] = users
            else:
                del self._semaphores[group]
