"""Many callers that wait for news of jobs, served by one polling task."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from contextlib import suppress
from contextvars import Context
from typing import ClassVar

from queuety_async.errors import InvalidState, StorageUnavailable
from queuety_async.storage.protocol import Storage

_LONGEST_PAUSE = 0.25


class Waiters[Question, Answer](ABC):
    """A job is looked at as soon as it is hinted at, and every awaited job now and then."""

    shortest_pause: ClassVar[float]
    linger: ClassVar[float] = 0  # how long polling goes on after the newest wait began

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._waiters: dict[int, dict[asyncio.Future[Answer], Question]] = {}
        self._hinted: set[int] = set()
        self._hint = asyncio.Event()
        self._newest_wait = 0.0
        self._watching: asyncio.Task[None] | None = None

    def hint(self, job_ids: Iterable[int]) -> None:
        if self._waiters and (awaited := self._waiters.keys() & job_ids):
            self._hinted |= awaited
            self._hint.set()

    async def close(self) -> None:
        self._fail_all(InvalidState("the app was closed"))
        if self._watching is not None:
            self._watching.cancel()
            await asyncio.wait([self._watching])

    @abstractmethod
    async def _look(self, ids: Collection[int]) -> None:
        """Answer those who wait for these jobs, where there is an answer."""

    async def _wait(self, job_id: int, question: Question) -> Answer:
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        waiters = self._waiters.setdefault(job_id, {})
        waiters[future] = question
        self._newest_wait = time.monotonic()
        self.hint([job_id])
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch(), context=Context())
        try:
            return await future
        finally:
            del waiters[future]
            if not waiters:
                del self._waiters[job_id]

    async def _watch(self) -> None:
        while self._waiters:
            try:
                await self._poll()
            except StorageUnavailable:
                await asyncio.sleep(_LONGEST_PAUSE)
            except Exception as error:
                self._fail_all(error)
                await asyncio.sleep(0)

    async def _poll(self) -> None:
        next_sweep = 0.0
        while (began := time.monotonic()) < self._newest_wait + self.linger or self._waiters:
            sweeps = began >= next_sweep
            ids, self._hinted = {*self._waiters} if sweeps else self._hinted, set()
            self._hint.clear()
            await self._look(ids)
            now = time.monotonic()
            if sweeps:
                # The longer the wait has been, the less a little more of it matters.
                pause = max((now - self._newest_wait) / 10, self.shortest_pause)
                next_sweep = now + max(min(pause, _LONGEST_PAUSE), 2 * (now - began))
            with suppress(TimeoutError):
                async with asyncio.timeout(next_sweep - now):
                    await self._hint.wait()

    def _fail_all(self, error: Exception) -> None:
        for waiters in self._waiters.values():
            for future in waiters:
                if not future.done():
                    future.set_exception(error)
