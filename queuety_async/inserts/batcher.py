"""Inserts the drafts of concurrent dispatches in shared commits."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from queuety_async.errors import WriteLocked
from queuety_async.inserts.draft import Draft
from queuety_async.inserts.enqueue import enqueue
from queuety_async.inserts.shared_commit import SharedCommit
from queuety_async.storage.jobs import NewJob
from queuety_async.storage.protocol import Storage


@contextmanager
def suggesting_using() -> Iterator[None]:
    """The lock that a dispatch waits for in vain is most likely its own caller's."""
    try:
        yield
    except WriteLocked as error:
        advice = "to dispatch inside a transaction of your own, add .using(connection)"
        raise WriteLocked(f"{error.cause}; {advice}") from None


class InsertBatcher:
    def __init__(self, storage: Storage, count_commit: Callable[[], None]) -> None:
        self._storage = storage
        self._count_commit = count_commit
        # Apart, so that a plain job never waits for a lock that another kind needs.
        self._plain = SharedCommit(self._insert_rows)
        self._with_rules = SharedCommit(self._insert_with_rules)

    def store(self, drafts: Sequence[Draft]) -> asyncio.Future[list[int]]:
        plain, size = True, 0
        for draft in drafts:
            plain = plain and draft.is_bare_insert
            size += len(draft.job.payload)
        return (self._plain if plain else self._with_rules).submit(drafts, size)

    def try_store(self, drafts: Sequence[Draft]) -> list[int] | None:
        """Store them on the caller's thread, or return None. Callers that overlap share commits."""
        if not (self._plain.is_idle and all(draft.is_bare_insert for draft in drafts)):
            return None
        if ids := self._storage.try_enqueue([draft.job for draft in drafts]):
            self._count_commit()
        return ids

    async def store_in_parts(self, parts: Iterable[Sequence[NewJob]]) -> list[int]:
        self._count_commit()
        with suggesting_using():
            return await self._storage.enqueue_parts(parts)

    async def drain(self) -> None:
        await self._plain.drain()
        await self._with_rules.drain()

    async def _insert_rows(self, drafts: Sequence[Draft]) -> list[int]:
        self._count_commit()
        with suggesting_using():
            return await self._storage.enqueue([draft.job for draft in drafts])

    async def _insert_with_rules(self, drafts: Sequence[Draft]) -> list[int]:
        self._count_commit()
        with suggesting_using():
            return await self._storage.write(lambda tx: enqueue(tx, drafts))
