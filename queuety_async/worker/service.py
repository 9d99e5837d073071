"""A background loop that nothing stops: a step that fails is logged and taken again."""

import asyncio
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from queuety_async.errors import QueuetyError, StorageUnavailable

log = logging.getLogger("queuety_async.worker")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5
_FAILURES_A_WARNING = 120  # about one warning a minute


class Service(ABC):
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf
        self._catching_up: list[asyncio.Future[None]] = []
        self._failures = 0

    @abstractmethod
    async def step(self) -> None: ...

    def wake(self) -> None:
        self._woken.set()

    def wake_in(self, seconds: float) -> None:
        """Wake no later than this."""
        if (moment := self._loop.time() + seconds) < self._alarm_at:
            self._cancel_alarm()
            self._alarm, self._alarm_at = self._loop.call_at(moment, self._ring), moment

    async def catch_up(self) -> None:
        """Return once a step that began after this call has succeeded.

        It waits out an outage, and raises any other error of that step.
        """
        caught_up = self._loop.create_future()
        self._catching_up.append(caught_up)
        self.wake()
        await caught_up

    async def run(self) -> None:
        try:
            while True:
                await self._woken.wait()
                self._woken.clear()
                await self._take_step()
        finally:
            self._cancel_alarm()

    async def _take_step(self) -> None:
        waiting, self._catching_up = self._catching_up, []
        try:
            await self.step()
        except Exception as error:
            if isinstance(error, StorageUnavailable):
                self._catching_up += waiting
            else:
                for caught_up in waiting:
                    if not caught_up.done():
                        caught_up.set_exception(error)
            if self._failures % _FAILURES_A_WARNING == 0:
                name, expected = type(self).__name__.lower(), isinstance(error, QueuetyError)
                log.warning("the %s will try again: %s", name, error, exc_info=not expected)
            self._failures += 1
            await asyncio.sleep(min(_FIRST_PAUSE * self._failures, _LONGEST_PAUSE))
            self.wake()
        else:
            self._failures = 0
            for caught_up in waiting:
                if not caught_up.done():
                    caught_up.set_result(None)

    def _ring(self) -> None:
        self._cancel_alarm()
        self.wake()

    def _cancel_alarm(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm, self._alarm_at = None, math.inf


async def outwaiting_outages[T](call: Callable[[], Awaitable[T]]) -> T:
    """For a running job's writes that are safe to repeat. Failing it would repeat its work."""
    while True:
        try:
            return await call()
        except StorageUnavailable:
            await asyncio.sleep(0.25)
