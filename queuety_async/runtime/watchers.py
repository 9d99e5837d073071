"""Waiting for jobs' output. All who wait share one listener and one query.

Nothing is kept for a watcher between its requests, so a slow one costs the others nothing.
"""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from contextvars import Context
from functools import partial

from queuety_async.errors import InvalidState, JobNotFound, StorageUnavailable
from queuety_async.storage.protocol import ANYTHING, OUTPUT, Storage, Transaction
from queuety_async.storage.records import Output, Stream, among

type Place = tuple[int, int]  # a job, and the number of the last value that was seen

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.025, 0.25
_LINGER = 1.0  # watchers come straight back, and listening anew would take a new connection
_ROWS_AT_ONCE = 50


class Watchers:
    """Output is announced. The end of a job is not, and is found by polling."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._waiters: dict[int, dict[asyncio.Future[list[Output]], int]] = {}
        self._hinted: set[int] = set()
        self._hint = asyncio.Event()
        self._newest_wait = 0.0
        self._watching: asyncio.Task[None] | None = None

    async def next(self, job_id: int, after: int) -> list[Output]:
        """Return the first rows that have later values, or none if the job has ended."""
        future: asyncio.Future[list[Output]] = asyncio.get_running_loop().create_future()
        waiters = self._waiters.setdefault(job_id, {})
        waiters[future] = after
        self._newest_wait = time.monotonic()
        self._look_soon([job_id])
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch(), context=Context())
        try:
            return await future
        finally:
            del waiters[future]
            if not waiters:
                del self._waiters[job_id]

    async def close(self) -> None:
        self._fail_all(InvalidState("the app was closed"))
        if self._watching is not None:
            self._watching.cancel()
            await asyncio.wait([self._watching])

    def _hear(self, topic: str) -> None:
        if topic == ANYTHING:
            self._look_soon(self._waiters)
        elif topic.startswith(OUTPUT) and (job_id := int(topic[len(OUTPUT) :])) in self._waiters:
            self._look_soon([job_id])

    def _look_soon(self, job_ids: Collection[int]) -> None:
        self._hinted.update(job_ids)
        self._hint.set()

    async def _watch(self) -> None:
        while self._waiters:
            try:
                async with self._storage.listen(self._hear):
                    await self._serve()
            except StorageUnavailable:
                await asyncio.sleep(_LONGEST_PAUSE)
            except Exception as error:
                self._fail_all(error)
                await asyncio.sleep(0)

    async def _serve(self) -> None:
        next_sweep = 0.0
        while (began := time.monotonic()) < self._newest_wait + _LINGER or self._waiters:
            sweeps = began >= next_sweep
            ids, self._hinted = {*self._waiters} if sweeps else self._hinted, set()
            self._hint.clear()
            await self._look(ids)
            now = time.monotonic()
            if sweeps:
                pause = min(max((now - self._newest_wait) / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)
                next_sweep = now + max(pause, 2 * (now - began))
            with suppress(TimeoutError):
                async with asyncio.timeout(next_sweep - now):
                    await self._hint.wait()

    async def _look(self, ids: Collection[int]) -> None:
        asked = [(future, id, at) for id in ids for future, at in self._waiters.get(id, {}).items()]
        if not (places := {(id, after) for future, id, after in asked if not future.done()}):
            return
        found = await self._storage.read(partial(_news, places=places))
        for future, job_id, after in asked:
            if not future.done() and (job_id, after) in found:
                if (rows := found[job_id, after]) is None:
                    future.set_exception(JobNotFound(job_id))
                else:
                    future.set_result(rows)

    def _fail_all(self, error: Exception) -> None:
        for waiters in self._waiters.values():
            for future in waiters:
                if not future.done():
                    future.set_exception(error)


async def _news(tx: Transaction, places: Collection[Place]) -> dict[Place, list[Output] | None]:
    """Leave out the places at which there is still nothing. None stands for a missing job."""
    ids = {job_id for job_id, _ in places}
    jobs = {job.id: job for job in await tx.summaries(ids)}
    streams = await tx.find(Stream, among("name", list(map(str, ids))))
    last_numbers = {int(stream.name): stream.last_number for stream in streams}
    behind = [(id, after) for id, after in places if last_numbers.get(id, 0) > after]
    found: dict[Place, list[Output] | None] = {
        (id, after): [] if id in jobs else None
        for id, after in places
        if id not in jobs or jobs[id].finished_at is not None
    }
    if behind:
        found.update(zip(behind, await tx.output(behind, _ROWS_AT_ONCE), strict=True))
    return found
