"""Keeps a worker's lease from a thread and a connection of its own.

So a handler that blocks the event loop costs nobody their jobs. It is reported from here too.
"""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from queuety_async.errors import QueuetyError
from queuety_async.storage.protocol import Storage
from queuety_async.transitions.unit import NOBODY
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.membership import Membership
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import log
from queuety_async.worker.stalls import GLANCE_EVERY, StallWatch

_ENDING = 1.0


class Heartbeat:
    def __init__(
        self,
        storage: Storage,
        lease: float,
        member: Membership,
        running: Collection[Attempt],
        routes: Routes,
    ) -> None:
        self._storage = storage
        self._lease = lease
        self._interval = min(lease / 6, 5)
        self._member = member
        self._lease_lost = routes.lease_lost
        self._loop = asyncio.get_running_loop()
        self._thread = threading.Thread(target=self._run, name="queuety-heartbeat", daemon=True)
        self._stopping = threading.Event()
        self._stragglers: Collection[Attempt] = ()
        self._contact_since = self._last_beat = time.monotonic()
        self._stalls = StallWatch(self._loop, running)

    @property
    def may_judge_others(self) -> bool:
        """After an outage every lease looks expired, so the others get time to renew theirs."""
        unbroken = time.monotonic() - self._last_beat < 3 * self._interval
        return unbroken and self._last_beat - self._contact_since >= self._lease / 2

    def start(self) -> None:
        self._contact_since = self._last_beat = time.monotonic()
        self._thread.start()

    async def stop(self, stragglers: Collection[Attempt]) -> None:
        """It beats on for as long as any of `stragglers` runs."""
        self._stragglers = stragglers
        self._stopping.set()
        # Polled, since joining it from the default executor would leave that one's thread behind.
        patience = time.monotonic() + _ENDING
        while not stragglers and self._thread.is_alive() and time.monotonic() < patience:
            await asyncio.sleep(0.001)

    def _run(self) -> None:
        with asyncio.Runner() as runner:
            storage = self._storage.sibling()
            due = time.monotonic() + self._interval
            while self._pause(min(due - time.monotonic(), GLANCE_EVERY)):
                self._stalls.glance()
                if time.monotonic() >= due:
                    renewed = runner.run(self._beat(storage))
                    due = time.monotonic() + (self._interval if renewed else self._interval / 5)
            runner.run(storage.close())

    def _pause(self, seconds: float) -> bool:
        """False when it is time to end."""
        if not self._stopping.wait(seconds):
            return not self._loop.is_closed()
        if alive := any(attempt.is_running for attempt in self._stragglers):
            time.sleep(max(seconds, 0))
        return alive

    async def _beat(self, storage: Storage) -> bool:
        if (worker_id := self._member.id) == NOBODY:
            return False
        try:
            async with asyncio.timeout(max(self._lease / 3, 1)):
                kept = await storage.renew(worker_id, self._lease)
        except Exception as error:
            expected = isinstance(error, QueuetyError | TimeoutError)
            log.log(logging.DEBUG if expected else logging.ERROR, "a heartbeat failed: %r", error)
            self._contact_since = math.inf
            return False
        now = time.monotonic()
        if self._contact_since > now or now - self._last_beat >= 3 * self._interval:
            self._contact_since = now
        self._last_beat = now
        if not kept:
            with suppress(RuntimeError):  # the event loop has closed
                self._loop.call_soon_threadsafe(self._lease_lost, worker_id)
        return True
