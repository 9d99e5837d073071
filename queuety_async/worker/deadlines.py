"""One timer for the deadlines of all the running jobs. A timer each would cost more than a job."""

import asyncio
import math
import time
from collections.abc import Collection

import anyio

from queuety_async.worker.attempt import Attempt
from queuety_async.worker.service import log

_RESOLUTION = 0.005


class Deadlines:
    def __init__(self, running: Collection[Attempt]) -> None:
        self.earliest = math.inf
        self._running = running
        self._moved = asyncio.Event()

    def bring_forward(self, deadline: float) -> None:
        if deadline < self.earliest:
            self.earliest = deadline
            self._moved.set()

    def allow(self, attempt: Attempt, seconds: float) -> None:
        """Start an attempt's timeout afresh."""
        if attempt.interruption is None:
            attempt.deadline = time.monotonic() + seconds
            self.bring_forward(attempt.deadline)

    async def run(self) -> None:
        while True:
            self._moved.clear()
            with anyio.move_on_after(max(self.earliest - time.monotonic(), _RESOLUTION)):
                await self._moved.wait()
            if self.earliest <= time.monotonic():
                self._expire()

    def _expire(self) -> None:
        now = time.monotonic()
        for attempt in [attempt for attempt in self._running if attempt.deadline <= now]:
            attempt.deadline = math.inf
            if not attempt.time_out(now):
                report_uncancellable(attempt)
        self.earliest = min((attempt.deadline for attempt in self._running), default=math.inf)


def report_uncancellable(attempt: Attempt) -> None:
    attempt.is_stuck = True
    log.error(
        "job %d (%s) cannot be cancelled, and keeps its lease and slots until it ends",
        attempt.id,
        attempt.handler,
        extra=attempt.log_fields,
    )
