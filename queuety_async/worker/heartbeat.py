"""Keeps a worker's lease from a thread and a connection of its own.

So a handler that blocks the event loop costs nobody their jobs. Each beat also says what, if
anything, keeps the worker from working.
"""

import asyncio
import math
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress

import msgspec

from queuety_async.errors import QueuetyError, StorageDown
from queuety_async.storage.loop_thread import start_thread
from queuety_async.storage.protocol import Storage
from queuety_async.transitions.unit import NOBODY
from queuety_async.transitions.worker_info import Trouble
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.membership import Membership
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import log
from queuety_async.worker.slots import Slots
from queuety_async.worker.stalls import GLANCE_EVERY, StallWatch

_ENDING = 1.0
_MOST_LISTED = 1000


class Heartbeat:
    def __init__(
        self,
        storage: Storage,
        lease: float,
        member: Membership,
        slots: Slots,
        running: Collection[Attempt],
        routes: Routes,
    ) -> None:
        self._storage = storage
        self._lease = lease
        self._interval = min(lease / 6, 5)
        self._member = member
        self._slots = slots
        self._running = running
        self._routes = routes
        self._loop = asyncio.get_running_loop()
        self._stalls = StallWatch(self._loop, running)
        self._stopping: Future[Collection[Attempt]] = Future()
        self._ended: Future[None] = Future()
        self._contact_since = self._last_beat = time.monotonic()
        self._failing_since = math.inf
        self._is_cut_off = False
        self._trouble: str | None = None

    @property
    def may_judge_others(self) -> bool:
        """After an outage every lease looks expired, so the others get time to renew theirs."""
        unbroken = time.monotonic() - self._last_beat < 3 * self._interval
        return unbroken and self._last_beat - self._contact_since >= self._lease / 2

    async def start(self) -> None:
        """Return once it has its connection. Later, the server may have none left to give."""
        connected: Future[None] = Future()
        for future in (connected, self._stopping, self._ended):
            future.set_running_or_notify_cancel()
        start_thread("queuety-heartbeat", lambda: self._run(connected))
        await asyncio.wrap_future(connected)

    async def stop(self, stragglers: Collection[Attempt] = ()) -> None:
        """It beats on for as long as any of `stragglers` runs."""
        if not self._stopping.done():
            self._stopping.set_result(stragglers)
            if not stragglers:
                await asyncio.wait([asyncio.wrap_future(self._ended)], timeout=_ENDING)

    def _run(self, connected: Future[None]) -> None:
        async def main() -> None:
            storage = self._storage.sibling()
            try:
                await storage.renew(NOBODY, self._lease)
                self._contact_since = self._last_beat = time.monotonic()
                connected.set_result(None)
                await self._watch(storage)
            finally:
                await storage.close()

        try:
            asyncio.run(main())
        except Exception as error:
            connected.set_exception(error)
        finally:
            self._ended.set_result(None)

    async def _watch(self, storage: Storage) -> None:
        has_news, stopping = asyncio.Event(), asyncio.wrap_future(self._stopping)
        beating = asyncio.create_task(self._keep_beating(storage, has_news))
        pause = min(GLANCE_EVERY, self._interval / 2)
        while self._is_needed():
            self._stalls.glance()
            if (trouble := self._find_trouble()) != self._trouble:
                self._trouble = trouble
                has_news.set()
            # The first failure came a sixth of the lease after its renewal, and a sixth is left.
            if time.monotonic() - self._failing_since >= self._lease * 4 / 6:
                self._set_cut_off(True)
            await asyncio.wait([beating if stopping.done() else stopping], timeout=pause)
        beating.cancel()
        await asyncio.wait([beating])

    def _is_needed(self) -> bool:
        if self._stopping.done():
            return any(attempt.is_running for attempt in self._stopping.result())
        return not self._loop.is_closed()

    async def _keep_beating(self, storage: Storage, has_news: asyncio.Event) -> None:
        renewed = True
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._interval if renewed else self._interval / 5):
                    await has_news.wait()
            has_news.clear()
            renewed = await self._beat(storage)

    async def _beat(self, storage: Storage) -> bool:
        worker_id, was_failing = self._member.id, self._failing_since < math.inf
        self._failing_since = min(self._failing_since, time.monotonic())
        try:
            async with asyncio.timeout(max(self._lease / 3, 1)):
                kept = await storage.renew(worker_id, self._lease, self._trouble)
        except Exception as error:
            if not was_failing:
                cause = getattr(error, "cause", None) or str(error) or "no answer in time"
                expected = isinstance(error, QueuetyError | TimeoutError)
                log.warning("this worker cannot renew its lease: %s", cause, exc_info=not expected)
            if isinstance(error, StorageDown):
                # Nobody takes our jobs until the database has been back for half a lease.
                self._failing_since = time.monotonic() - self._lease / 3
            self._contact_since = math.inf
            return False
        now, self._failing_since = time.monotonic(), math.inf
        if self._contact_since > now or now - self._last_beat >= 3 * self._interval:
            self._contact_since = now
        self._last_beat = now
        if not kept and worker_id != NOBODY:
            self._tell(lambda: self._routes.lease_lost(worker_id))
        self._set_cut_off(False)
        return True

    def _set_cut_off(self, is_cut_off: bool) -> None:
        # With one writer, whatever keeps us from writing keeps the others from taking our jobs.
        if is_cut_off != self._is_cut_off and not self._storage.single_writer:
            self._is_cut_off = is_cut_off
            if is_cut_off:
                log.error("this worker's lease is about to expire, so it stops its jobs")
            self._tell(lambda: self._routes.cut_off(is_cut_off))

    def _find_trouble(self) -> str | None:
        stuck = [attempt for attempt in list(self._running) if attempt.is_stuck]
        if not stuck and not self._stalls.is_blocked:
            return None
        ids = sorted(attempt.id for attempt in stuck)[:_MOST_LISTED]
        trouble = Trouble(ids, self._slots.is_filled_by(stuck), self._stalls.is_blocked)
        return msgspec.json.encode(trouble).decode()

    def _tell(self, news: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the event loop has closed
            self._loop.call_soon_threadsafe(news)
