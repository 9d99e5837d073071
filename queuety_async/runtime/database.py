"""An open database, as one event loop uses it."""

import asyncio
import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import cache, partial
from typing import Any
from weakref import WeakValueDictionary

from queuety_async.errors import InvalidJob
from queuety_async.inserts.batcher import InsertBatcher
from queuety_async.inserts.shared_commit import SharedCommit, patiently
from queuety_async.runtime.endings import Endings
from queuety_async.runtime.meter import Meter
from queuety_async.runtime.tallies import Tallies
from queuety_async.runtime.watchers import Watchers
from queuety_async.storage.protocol import Mutex, Procedure, Storage


class Database:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.loop = asyncio.get_running_loop()
        self.pid = os.getpid()
        self.users = 0
        self.endings = Endings(storage)
        self.watchers = Watchers(storage)
        self.meter = Meter(storage)
        self.tallies = Tallies(storage)
        self.inserts = InsertBatcher(storage, self.tallies.count_commit)
        self._shared: dict[object, SharedCommit[Any, Any]] = {}
        self._joining: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    async def close(self) -> None:
        try:
            await self.inserts.drain()
            for shared in [*self._shared.values()]:
                await shared.drain()
            await self.tallies.drain()
        finally:
            await self.watchers.close()
            await self.endings.close()
            await self.storage.close()

    async def read[T](self, procedure: Procedure[T]) -> T:
        return await patiently(lambda: self.storage.read(procedure))

    async def write[T](self, procedure: Procedure[T], mutex: Mutex | None = None) -> T:
        return await patiently(lambda: self.storage.write(procedure, mutex))

    def share[Item, Answer](
        self, call: Callable[[Database, Sequence[Item]], Awaitable[Sequence[Answer]]], item: Item
    ) -> Awaitable[list[Answer]]:
        """Have `call` answer an item, together with those that others bring meanwhile."""
        if call not in self._shared:
            self._shared[call] = SharedCommit(partial(call, self))
        return self._shared[call].submit([item])

    def submit[T](
        self, write: Callable[[Database, Sequence[T]], Awaitable[None]], item: T
    ) -> Awaitable[object]:
        """Like `share`, for a write that has no answers."""
        return self.share(_with_answers(write), item)

    async def join[T](self, connection: Any, procedure: Procedure[T]) -> T:
        # A connection takes one statement at a time, and dispatches may be gathered.
        mutex = self._joining.setdefault(id(connection), asyncio.Lock())
        async with mutex:
            return await self.storage.join(connection, procedure)

    @asynccontextmanager
    async def transaction(self, session: Any) -> AsyncIterator[Any]:
        """A transaction for a handler: on a connection of ours, or on its SQLAlchemy session."""
        if session is None:
            async with self.storage.begin() as connection:
                yield connection
            return
        if not inspect.iscoroutinefunction(getattr(session, "commit", None)):
            raise InvalidJob("transaction() takes nothing, or an async SQLAlchemy session")
        try:
            yield session
            await session.commit()
        except BaseException:
            await session.rollback()
            raise


@cache
def _with_answers[T](
    write: Callable[[Database, Sequence[T]], Awaitable[None]],
) -> Callable[[Database, Sequence[T]], Awaitable[list[None]]]:
    async def write_all(database: Database, items: Sequence[T]) -> list[None]:
        await write(database, items)
        return [None] * len(items)

    return write_all
