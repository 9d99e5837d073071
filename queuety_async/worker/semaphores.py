"""Each concurrency group's semaphore inside one worker.

The database counts a group across workers. This count holds even when a lost lease has let the
database forget a job that is still running here.
"""

from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

import anyio

from queuety_async.limits.demands import Demand, is_group_slot


class GroupSemaphores:
    def __init__(self) -> None:
        self._semaphores: dict[Demand, anyio.Semaphore] = {}
        self._users: Counter[Demand] = Counter()

    @asynccontextmanager
    async def holding(self, demands: Iterable[Demand]) -> AsyncIterator[None]:
        groups = sorted(filter(is_group_slot, demands), key=lambda demand: demand.gate)
        acquired = []
        for group in groups:
            self._users[group] += 1
            if group not in self._semaphores:
                self._semaphores[group] = anyio.Semaphore(group.limit, fast_acquire=True)
        try:
            for group in groups:
                await self._semaphores[group].acquire()
                acquired.append(group)
            yield
        finally:
            for group in acquired:
                self._semaphores[group].release()
            for group in groups:
                self._users[group] -= 1
                if not self._users[group]:
                    del self._users[group], self._semaphores[group]
