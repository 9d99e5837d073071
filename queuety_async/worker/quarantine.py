"""Starts the jobs that may have crashed their workers, so that the next crash shows which did.

Suspects start one after another, each with a head start. The one that had started last when a
worker crashed is then run with no other job beside it.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from queuety_async.transitions.recovery import ISOLATED_CRASHES, SUSPECT_CRASHES
from queuety_async.values import MAX_COUNT
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import Service
from queuety_async.worker.slots import Slots

_MOST_LENGTHENINGS = 5


class Quarantine(Service):
    def __init__(self, stale_timeout: float, slots: Slots, routes: Routes) -> None:
        super().__init__()
        self.is_exclusive = False  # no job but the suspect may start
        self._suspect: Attempt | None = None
        self._stale_timeout = stale_timeout
        self._slots = slots
        self._routes = routes

    @property
    def max_crashes(self) -> int:
        """The most that a job may have been in, to start now."""
        return MAX_COUNT if self._suspect is None else SUSPECT_CRASHES - 1

    def take(self, attempt: Attempt) -> None:
        self._suspect = attempt
        self.is_exclusive = attempt.row.crashes >= ISOLATED_CRASHES
        self.wake()

    def holds_back(self, attempt: Attempt) -> bool:
        return self.is_exclusive and attempt is not self._suspect

    async def step(self) -> None:
        if (suspect := self._suspect) is None:
            return
        held, head_start = self._slots.held, self._head_start(suspect.row.crashes)
        try:
            try:
                await self._until(lambda: not self.is_exclusive or len(held) == 1, head_start)
            finally:
                self._routes.request_start(suspect)
            await self._until(lambda: suspect not in held, head_start)
        finally:
            self._suspect, self.is_exclusive = None, False
            self._routes.may_claim_again()

    def _head_start(self, crashes: int) -> float:
        """It grows with each crash, until it is longer than the culprit takes to cause one."""
        if crashes >= ISOLATED_CRASHES:
            return self._stale_timeout * 2.0 ** min(crashes - ISOLATED_CRASHES, _MOST_LENGTHENINGS)
        return self._stale_timeout / 30 * 5.0 ** min(crashes - SUSPECT_CRASHES, _MOST_LENGTHENINGS)

    async def _until(self, condition: Callable[[], bool], patience: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while not condition():
                    self._slots.freed.clear()
                    await self._slots.freed.wait()
