"""The storage of `app.testing()`: a database in memory, which tells what jobs were stored."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

from queuety_async.admin import actions
from queuety_async.definitions.options import read_options
from queuety_async.errors import InvalidState, JobNotFound
from queuety_async.inserts.parts import show_parts
from queuety_async.runtime import Database
from queuety_async.storage.drivers import async_driver
from queuety_async.storage.jobs import JobQuery, StoredJob
from queuety_async.storage.protocol import Access, Procedure, Storage, Transaction
from queuety_async.testing.rollbacks import Check, rollback_check

_INSERTING_CALLS = ("enqueue", "enqueue_parts", "write")


class Recording:
    """The jobs that were stored, by id."""

    def __init__(self) -> None:
        self.seen: dict[int, StoredJob] = {}
        self.in_transactions: dict[int, Check] = {}

    @property
    def rolled_back(self) -> set[int]:
        return {id for id, is_undone in tuple(self.in_transactions.items()) if is_undone()}


class RecordingStorage:
    """Passes every call on. After each that may have added jobs, it reads them."""

    def __init__(self, storage: Storage, recording: Recording) -> None:
        self._storage = storage
        self._recording = recording
        self._seen = recording.seen
        self._lent: list[Any] = []
        self._loop = asyncio.get_running_loop()

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._storage, name)
        return self._recorded(attribute) if name in _INSERTING_CALLS else attribute

    def sibling(self) -> RecordingStorage:
        return RecordingStorage(self._storage.sibling(), self._recording)

    def try_enqueue(self, jobs: object) -> None:
        return None  # so that they come to `enqueue`, which records them

    async def read[T](self, procedure: Procedure[T]) -> T:
        await self._undo_rollbacks()
        return await self._storage.read(procedure)

    async def join[T](self, connection: Any, procedure: Procedure[T]) -> T:
        if connection in self._lent:
            return await self._storage.join(connection, procedure)
        _, wrapper = await async_driver(connection)
        return await self._stand_in(procedure, wrapper and rollback_check(wrapper.sync_connection))

    def join_blocking[T](self, connection: Any, procedure: Procedure[T], access: Access) -> T:
        check = None if access is Access.READS else rollback_check(connection)
        return asyncio.run_coroutine_threadsafe(
            self._stand_in(procedure, check), self._loop
        ).result()

    @asynccontextmanager
    async def begin(self) -> AsyncIterator[Any]:
        async with self._storage.begin() as connection:
            self._lent.append(connection)
            try:
                yield connection
            finally:
                self._lent.remove(connection)
        await self._record()

    async def _stand_in[T](self, procedure: Procedure[T], check: Check | None) -> T:
        """The application's own connection is to another database."""
        before = {*self._seen}
        answer: T = await self._recorded(self._storage.write)(procedure)
        if check is not None:
            self._recording.in_transactions |= dict.fromkeys(self._seen.keys() - before, check)
        return answer

    async def _undo_rollbacks(self) -> None:
        for job_id in sorted(self._recording.rolled_back, reverse=True):
            if self._recording.in_transactions.pop(job_id, None) is not None:
                self._seen.pop(job_id, None)
                with suppress(JobNotFound, InvalidState):  # it has run meanwhile
                    await actions.delete(Database(self._storage), job_id)

    def _recorded[T](self, call: Callable[..., Awaitable[T]]) -> Callable[..., Awaitable[T]]:
        async def recorded(*arguments: object, **keywords: object) -> T:
            await self._undo_rollbacks()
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
