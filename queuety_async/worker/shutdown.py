"""Stopping a worker: wait for its jobs, cancel the rest, write their outcomes and sign off.

Each stage ends in bounded time. Cancelling the caller skips only the stage that is under way.
"""

import asyncio
import math
import time
from contextlib import suppress

import anyio

from queuety_async.definitions.options import THREAD
from queuety_async.errors import QueuetyError
from queuety_async.worker.attempt import Attempt, Interruption
from queuety_async.worker.deadlines import report_uncancellable
from queuety_async.worker.service import log
from queuety_async.worker.services import Services

_UNWINDING = 2.0  # for cancelled handlers to run their `finally` blocks
_LAST_WRITES = 2.0
_SIGNING_OFF = 5.0


class Shutdown:
    def __init__(self) -> None:
        self.grace_ends = math.inf
        self.stragglers: list[Attempt] = []

    def allow(self, grace: float) -> None:
        self.grace_ends = min(self.grace_ends, time.monotonic() + grace)

    async def run(self, services: Services) -> None:
        with anyio.CancelScope(shield=True):
            try:
                await self._wait_out_grace(services)
            finally:
                try:
                    await self._cancel_the_rest(services)
                finally:
                    await self._sign_off(services)

    async def _wait_out_grace(self, services: Services) -> None:
        await services.restart_if_cancelled()
        await services.until(lambda: services.is_idle or time.monotonic() >= self.grace_ends)
        if services.is_idle and services.notices.expected:
            await _start_last_hooks(services)
            await services.until(lambda: services.is_idle or time.monotonic() >= self.grace_ends)

    async def _cancel_the_rest(self, services: Services) -> None:
        await services.restart_if_cancelled()
        running = services.runner.running
        # A thread cannot be cancelled, and if it ends in time its work should count.
        cancellable = [attempt for attempt in running if attempt.definition.pool != THREAD]
        services.runner.interrupt(cancellable, Interruption.STOPPING)
        await services.until(lambda: not running and not services.notices.hooks, _UNWINDING)

        def has_written_all() -> bool:
            is_quiet = services.promoter.is_idle and not services.fetcher.under_way
            return is_quiet and services.slots.held <= running

        await services.until(has_written_all, _LAST_WRITES)

    async def _sign_off(self, services: Services) -> None:
        self.stragglers = list(services.runner.running)
        services.runner.interrupt(self.stragglers, Interruption.STOPPING)
        for attempt in self.stragglers:
            report_uncancellable(attempt)
        try:
            await services.halt(_UNWINDING)
            async with asyncio.timeout(_SIGNING_OFF):
                if self.stragglers:
                    await services.member.linger()
                else:
                    await services.member.leave(holds_jobs=services.slots.may_own_jobs)
                await services.database.meter.save()
        except (QueuetyError, TimeoutError) as error:
            log.warning("this worker could not sign off, so its lease will expire: %r", error)
        finally:
            await services.heartbeat.stop(self.stragglers)


async def _start_last_hooks(services: Services) -> None:
    """If they cannot be started here, another worker runs them."""
    with suppress(QueuetyError, TimeoutError):
        async with asyncio.timeout(_LAST_WRITES):
            await services.notices.catch_up()
