"""Stopping a crew: wait for its jobs, cancel the rest, write their outcomes and sign off.

Each stage ends in bounded time. Cancelling the caller skips only the stage that is under way.
"""

import asyncio
import math
import time
from contextlib import suppress

import anyio

from queuety_async.errors import QueuetyError
from queuety_async.worker.attempt import Attempt, Interruption
from queuety_async.worker.crew import Crew
from queuety_async.worker.deadlines import report_uncancellable
from queuety_async.worker.service import log

_UNWINDING = 2.0  # for cancelled handlers to run their `finally` blocks
_LAST_WRITES = 2.0
_SIGNING_OFF = 5.0


class Shutdown:
    def __init__(self) -> None:
        self.grace_ends = math.inf
        self.stragglers: list[Attempt] = []

    def allow(self, grace: float) -> None:
        self.grace_ends = min(self.grace_ends, time.monotonic() + grace)

    async def run(self, crew: Crew) -> None:
        with anyio.CancelScope(shield=True):
            try:
                await self._wait_out_grace(crew)
            finally:
                try:
                    await self._cancel_the_rest(crew)
                finally:
                    await self._sign_off(crew)

    async def _wait_out_grace(self, crew: Crew) -> None:
        await crew.restart_if_cancelled()
        await crew.until(lambda: crew.is_idle or time.monotonic() >= self.grace_ends)
        if crew.is_idle and crew.notices.expected:
            await _start_last_hooks(crew)
            await crew.until(lambda: crew.is_idle or time.monotonic() >= self.grace_ends)

    async def _cancel_the_rest(self, crew: Crew) -> None:
        await crew.restart_if_cancelled()
        running = crew.runner.running
        # A thread cannot be cancelled, and if it ends in time its work should count.
        cancellable = [attempt for attempt in running if not attempt.definition.threaded]
        crew.runner.interrupt(cancellable, Interruption.STOPPING)
        await crew.until(lambda: not running and not crew.notices.hooks, _UNWINDING)
        await crew.until(
            lambda: crew.slots.held <= running and not crew.feeder.under_way, _LAST_WRITES
        )

    async def _sign_off(self, crew: Crew) -> None:
        self.stragglers = list(crew.runner.running)
        crew.runner.interrupt(self.stragglers, Interruption.STOPPING)
        for attempt in self.stragglers:
            report_uncancellable(attempt)
        try:
            await crew.halt(_UNWINDING)
            async with asyncio.timeout(_SIGNING_OFF):
                if self.stragglers:
                    await crew.member.linger()
                else:
                    await crew.member.leave(holds_jobs=crew.slots.may_own_jobs)
                await crew.database.meter.save()
        except (QueuetyError, TimeoutError) as error:
            log.warning("this worker could not sign off, so its lease will expire: %r", error)
        finally:
            await crew.heartbeat.stop(self.stragglers)


async def _start_last_hooks(crew: Crew) -> None:
    """If they cannot be started here, another worker runs them."""
    with suppress(QueuetyError, TimeoutError):
        async with asyncio.timeout(_LAST_WRITES):
            await crew.notices.catch_up()
