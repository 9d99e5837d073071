"""What a worker holds, and so how much more it may claim."""

import asyncio
import math
from collections.abc import Collection

from queuety_async.worker.attempt import Attempt
from queuety_async.worker.pools import Pools

#: A worker claims no more while the payloads that it holds are this large.
MAX_HELD_BYTES = 256 * 1024 * 1024
_OVERLAP_FROM = 40


class Slots:
    def __init__(self, concurrency: int, cost_budget: int | None, pools: Pools) -> None:
        self.pools = pools
        self.concurrency = concurrency
        self.cost_budget = cost_budget
        self.held: set[Attempt] = set()
        self.emptied = asyncio.Event()
        self.freed = asyncio.Event()
        self._units = self._bytes = 0
        self._reported = 0  # jobs that have ended, and are with the completer
        # Claims go on while their outcomes are written, unless the worker is meant to hold few.
        self._overlap = concurrency if concurrency >= _OVERLAP_FROM else 0
        self._abandoned = False
        self._last_cost = 1
        self._saving_up_for = 0  # a job that did not fit; nothing is claimed until it would

    @property
    def may_own_jobs(self) -> bool:
        return self._abandoned or bool(self.held)

    def room(self, leaving: int) -> int:
        """How many jobs to claim, given that `leaving` of those held are being completed."""
        if self._bytes >= MAX_HELD_BYTES:
            return 0
        room = self.concurrency - len(self.held) + leaving + min(self._reported, self._overlap)
        if self.cost_budget is None:
            return room
        free = self.cost_budget - self._units
        if free < max(self._saving_up_for, 1):
            return 0
        self._saving_up_for = 0
        return min(room, max(free // self._last_cost, 1))

    def is_filled_by(self, attempts: Collection[Attempt]) -> bool:
        cost = sum(attempt.cost for attempt in attempts)
        return len(attempts) >= self.concurrency or cost >= (self.cost_budget or math.inf)

    def hold(self, attempts: Collection[Attempt]) -> None:
        self.held.update(attempts)
        self._bytes += sum([len(attempt.row.payload) for attempt in attempts])

    def vacate(self, attempt: Attempt) -> None:
        """Let another job have the slot of one that has ended, though it is still held."""
        attempt.has_vacated = True
        self._reported += 1

    def take_budget(self, attempt: Attempt) -> bool:
        """Take a prepared job's units of the worker's cost budget, if they are free."""
        if self.cost_budget is not None:
            cost = attempt.policy.cost
            if self._saving_up_for or self._units + cost > self.cost_budget:
                self._saving_up_for = self._saving_up_for or cost
                return False
            attempt.cost, self._last_cost = cost, max(cost, 1)
            self._units += cost
        return True

    def abandon(self, attempt: Attempt) -> None:
        """Free the slot of a job that the database still counts as this worker's."""
        self._abandoned = True
        self.free([attempt])

    def free(self, attempts: Collection[Attempt]) -> None:
        if self.cost_budget is not None:
            self._units -= sum(attempt.cost for attempt in attempts)
        if self._reported:
            self._reported -= sum([attempt.has_vacated for attempt in attempts])
        self.held.difference_update(attempts)
        if self.pools.in_use:
            self.pools.leave(attempts)
        self._bytes -= sum([len(attempt.row.payload) for attempt in attempts])
        if not self.held:
            self.emptied.set()
        self.freed.set()
