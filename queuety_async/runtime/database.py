"""An open database, as one event loop uses it."""

import asyncio
import inspect
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import astuple

from queuety_async.dispatch.draft import Draft
from queuety_async.dispatch.enqueue import enqueue
from queuety_async.dispatch.shared_commit import SharedCommit, patiently
from queuety_async.errors import InvalidJob, QueuetyError, StorageUnavailable
from queuety_async.runtime.endings import Endings
from queuety_async.runtime.meter import Meter, add_figures
from queuety_async.storage.jobs import NewJob
from queuety_async.storage.protocol import Procedure, Storage, Transaction
from queuety_async.storage.records import ProgressReport, Tally

T = TypeVar("T")

_COMMITS_BETWEEN_FOLDS = 2000
_FOLD_LIMIT = 20_000


class Database:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.loop = asyncio.get_running_loop()
        self.pid = os.getpid()
        self.users = 0
        self.endings = Endings(storage)
        self.meter = Meter()
        self.progress = SharedCommit(self._write_progress)
        self._plain = SharedCommit(self._insert)
        self._involved = SharedCommit(self._enqueue)
        self._commits = 0
        self._lent: list[Any] = []
        self._joining: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    async def close(self) -> None:
        try:
            for shared in (self._plain, self._involved, self.progress):
                await shared.drain()
        finally:
            await self.endings.close()
            await self.storage.close()

    async def read(self, procedure: Procedure[T]) -> T:
        return await patiently(lambda: self.storage.read(procedure))

    async def write(self, procedure: Procedure[T]) -> T:
        return await patiently(lambda: self.storage.write(procedure))

    async def coordinate(self, procedure: Procedure[T]) -> T:
        return await patiently(lambda: self.storage.coordinate(procedure))

    async def join(self, connection: Any, procedure: Procedure[T]) -> T:
        # A connection takes one statement at a time, and dispatches may be gathered.
        turn = self._joining.setdefault(id(connection), asyncio.Lock())
        async with turn:
            return await self.storage.join(connection, procedure)

    def store(self, drafts: Sequence[Draft]) -> "asyncio.Future[list[int]]":
        plain, size = True, 0
        for draft in drafts:
            plain = plain and draft.is_plain
            size += len(draft.job.payload)
        return (self._plain if plain else self._involved).submit(drafts, size)

    async def store_in_parts(self, parts: Iterable[Sequence[NewJob]]) -> list[int]:
        self._count_commit()
        return await self.storage.enqueue_parts(parts)

    @asynccontextmanager
    async def transaction(self, session: Any) -> AsyncIterator[Any]:
        """A transaction for a handler: on a connection of ours, or on its SQLAlchemy session."""
        if session is None:
            async with self.storage.begin() as connection:
                self._lent.append(connection)
                try:
                    yield connection
                finally:
                    self._lent.remove(connection)
            return
        if not inspect.iscoroutinefunction(getattr(session, "commit", None)):
            raise InvalidJob("transaction() takes nothing, or an async SQLAlchemy session")
        try:
            yield session
            await session.commit()
        except BaseException:
            await session.rollback()
            raise

    def lent(self, connection: Any) -> bool:
        return connection in self._lent

    async def fold_tallies(self) -> None:
        """Every commit appends tallies. Summing them now and then keeps counting quick."""
        while await self.storage.coordinate(_fold):
            pass

    async def save_figures(self) -> bool:
        """False if there were none."""
        if gathered := self.meter.take():
            try:
                await self.storage.coordinate(lambda tx: add_figures(tx, gathered))
            except StorageUnavailable as error:
                if not error.maybe_stored:
                    self.meter.put_back(gathered)
                raise
        return bool(gathered)

    async def _insert(self, drafts: Sequence[Draft]) -> list[int]:
        self._count_commit()
        return await self.storage.enqueue([draft.job for draft in drafts])

    async def _enqueue(self, drafts: Sequence[Draft]) -> list[int]:
        self._count_commit()
        return await self.storage.write(lambda tx: enqueue(tx, drafts))

    def _count_commit(self) -> None:
        self._commits += 1
        if self._commits % _COMMITS_BETWEEN_FOLDS == 0:  # there may be no worker to do it
            self._plain.start(self._fold_if_possible())

    async def _fold_if_possible(self) -> None:
        with suppress(QueuetyError):
            await self.fold_tallies()

    async def _write_progress(self, reports: Sequence[ProgressReport]) -> list[None]:
        latest = {report.job_id: report for report in reports}
        await self.storage.write(lambda tx: tx.put(list(latest.values())))
        return [None] * len(reports)


async def _fold(tx: Transaction) -> bool:
    """Whether there is more to gain."""
    tallies = await tx.take(Tally, limit=_FOLD_LIMIT)
    groups: defaultdict[tuple[str, str], list[tuple[int, ...]]] = defaultdict(list)
    for tally in tallies:
        groups[tally.queue, tally.handler].append(astuple(tally)[2:])
    sums = {kind: [*map(sum, zip(*rows, strict=True))] for kind, rows in groups.items()}
    await tx.put([Tally(*kind, *counts) for kind, counts in sums.items() if any(counts)])
    return len(tallies) == _FOLD_LIMIT and len(sums) < _FOLD_LIMIT / 2
