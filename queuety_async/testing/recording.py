"""The storage of `app.testing()`: a database in memory, which tells what jobs were stored."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any

from queuety_async.definitions.options import read_options
from queuety_async.inserts.parts import show_parts
from queuety_async.storage.jobs import JobQuery, StoredJob
from queuety_async.storage.protocol import Procedure, Storage, Transaction

_INSERTING_CALLS = ("enqueue", "enqueue_parts", "write")


class RecordingStorage:
    """Passes every call on. After each that may have added jobs, it reads them into `seen`."""

    def __init__(self, storage: Storage, seen: dict[int, StoredJob]) -> None:
        self._storage = storage
        self._seen = seen
        self._lent: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._storage, name)
        return self._recording(attribute) if name in _INSERTING_CALLS else attribute

    def sibling(self) -> RecordingStorage:
        return RecordingStorage(self._storage.sibling(), self._seen)

    async def join[T](self, connection: Any, procedure: Procedure[T]) -> T:
        if connection in self._lent:
            return await self._storage.join(connection, procedure)
        # The application's own connection is to another database.
        answer = await self._storage.write(procedure)
        await self._record()
        return answer

    @asynccontextmanager
    async def begin(self) -> AsyncIterator[Any]:
        async with self._storage.begin() as connection:
            self._lent.append(connection)
            try:
                yield connection
            finally:
                self._lent.remove(connection)
        await self._record()

    def _recording[T](self, call: Callable[..., Awaitable[T]]) -> Callable[..., Awaitable[T]]:
        async def recorded(*arguments: object, **keywords: object) -> T:
            answer = await call(*arguments, **keywords)
            await self._record()
            return answer

        return recorded

    async def _record(self) -> None:
        async def newer(tx: Transaction) -> Iterable[StoredJob]:
            newest = await tx.jobs(JobQuery(1, cut_at=1))
            unseen = newest[0].id - last_seen if newest else 0
            jobs = await tx.jobs(JobQuery(unseen)) if unseen > 0 else []
            jobs += await tx.jobs(JobQuery(len(merging), ids=merging)) if merging else []
            await show_parts(tx, jobs)
            return jobs

        # Later dispatches change the payloads of those that are debounced or collected.
        merging = [
            job.id
            for job in tuple(self._seen.values())
            if job.started_at is None and job.options and read_options(job.options).merge
        ]
        last_seen = max(tuple(self._seen), default=0)
        self._seen.update((job.id, job) for job in await self._storage.read(newer))
