"""Naming the job that blocks the event loop. Only another thread can see it happen."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress

from queuety_async.runtime.context import CURRENT_JOB
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.service import log

GLANCE_EVERY = 0.25
_BLOCKED_AFTER = 0.5
_STALLED_AFTER = 10.0


class StallWatch:
    def __init__(self, loop: asyncio.AbstractEventLoop, running: Collection[Attempt]) -> None:
        self._loop = loop
        self._running = running
        self._answered = True
        self._asked_at = 0.0
        self._suspect: Attempt | None = None
        self._suspected_at = 0.0
        self._reported = False

    @property
    def is_blocked(self) -> bool:
        """Whether the loop has been blocked for so long that the worker counts as stalled."""
        return not self._answered and time.monotonic() - self._asked_at >= _STALLED_AFTER

    def glance(self) -> None:
        if self._answered:
            self._answered, self._suspect, self._asked_at = False, None, time.monotonic()
            with suppress(RuntimeError):  # the event loop has closed
                self._loop.call_soon_threadsafe(setattr, self, "_answered", True)
        elif (attempt := self._on_the_loop()) is not self._suspect:
            self._suspect, self._suspected_at, self._reported = attempt, time.monotonic(), False
        elif (
            attempt is not None
            and not self._reported
            and time.monotonic() - self._suspected_at >= _BLOCKED_AFTER
        ):
            self._reported = True
            log.warning(
                "job %d (%s) is blocking the event loop, and with it every other job: "
                "await its slow calls, or make it a plain `def`, which runs in a thread",
                attempt.id,
                attempt.handler,
                extra=attempt.log_fields,
            )

    def _on_the_loop(self) -> Attempt | None:
        if (task := asyncio.current_task(self._loop)) is None:
            return None
        job = task.get_context().get(CURRENT_JOB)  # which also gives away a handler's subtasks
        return job if isinstance(job, Attempt) and job in self._running else None
