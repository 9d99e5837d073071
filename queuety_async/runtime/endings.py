"""Waiting for jobs to end. All who wait share one query."""

import asyncio
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from contextvars import Context

from queuety_async.errors import InvalidState, StorageUnavailable
from queuety_async.storage.jobs import JobQuery, StoredJob
from queuety_async.storage.protocol import Storage, Transaction

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.25


class Endings:
    """A worker in this process says when it has ended a job; others are found out by polling."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._waiters: dict[int, list[asyncio.Future[StoredJob | None]]] = {}
        self._hinted: set[int] = set()
        self._hint = asyncio.Event()
        self._newest_wait = 0.0
        self._watching: asyncio.Task[None] | None = None

    async def wait(self, job_id: int) -> StoredJob | None:
        """Return the job once it is in history, or None if there is no such job."""
        future: asyncio.Future[StoredJob | None] = asyncio.get_running_loop().create_future()
        waiters = self._waiters.setdefault(job_id, [])
        waiters.append(future)
        self._newest_wait = time.monotonic()
        self.hint([job_id])
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch(), context=Context())
        try:
            return await future
        finally:
            waiters.remove(future)
            if not waiters:
                del self._waiters[job_id]

    def hint(self, job_ids: Iterable[int]) -> None:
        if self._waiters and (awaited := self._waiters.keys() & job_ids):
            self._hinted |= awaited
            self._hint.set()

    async def close(self) -> None:
        self._fail_all(InvalidState("the app was closed"))
        if self._watching is not None:
            self._watching.cancel()
            await asyncio.wait([self._watching])

    async def _watch(self) -> None:
        next_sweep = time.monotonic() + _SHORTEST_PAUSE
        while self._waiters:
            began = time.monotonic()
            sweeps = began >= next_sweep
            ids, self._hinted = {*self._waiters} if sweeps else self._hinted, set()
            self._hint.clear()
            try:
                await self._look(ids)
            except StorageUnavailable:
                await asyncio.sleep(_LONGEST_PAUSE)
            except Exception as error:
                self._fail_all(error)
            now = time.monotonic()
            # The longer the wait has been, the less a little more of it matters.
            pause = min(max((now - self._newest_wait) / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            if sweeps:
                next_sweep = now + max(pause, 2 * (now - began))
            with suppress(TimeoutError):
                async with asyncio.timeout(next_sweep - now):
                    await self._hint.wait()

    async def _look(self, ids: Collection[int]) -> None:
        async def ended(tx: Transaction) -> dict[int, StoredJob | None]:
            summaries = await tx.summaries(ids)
            found: dict[int, StoredJob | None] = dict.fromkeys({*ids} - {s.id for s in summaries})
            if done := [s.id for s in summaries if s.finished_at is not None]:
                found.update((job.id, job) for job in await tx.jobs(JobQuery(len(done), ids=done)))
            return found

        for job_id, job in (await self._storage.read(ended) if ids else {}).items():
            for future in self._waiters.get(job_id, ()):
                if not future.done():
                    future.set_result(job)

    def _fail_all(self, error: Exception) -> None:
        for waiters in self._waiters.values():
            for future in waiters:
                if not future.done():
                    future.set_exception(error)
