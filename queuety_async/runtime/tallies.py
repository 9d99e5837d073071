"""Every commit appends tallies. Summing them now and then keeps counting quick."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from contextvars import Context

from msgspec.structs import astuple

from queuety_async.errors import QueuetyError
from queuety_async.storage.protocol import Mutex, Storage, Transaction
from queuety_async.storage.records import Tally

_COMMITS_BETWEEN_FOLDS = 2000
_FOLD_LIMIT = 20_000


class Tallies:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._loop = asyncio.get_running_loop()
        self._commits = 0
        self._folding: asyncio.Task[None] | None = None

    def count_commit(self) -> None:
        """A producer folds too, as there may be no worker to do it. Any thread may call this."""
        self._commits += 1
        if self._commits >= _COMMITS_BETWEEN_FOLDS:
            self._commits = 0
            with suppress(RuntimeError):  # the event loop has closed
                self._loop.call_soon_threadsafe(self._start_folding, context=Context())

    async def fold(self) -> None:
        while await self._storage.write(_fold, Mutex.TALLIES):
            pass

    async def drain(self) -> None:
        if self._folding is not None:
            await asyncio.wait([self._folding])

    def _start_folding(self) -> None:
        if self._folding is None or self._folding.done():
            self._folding = asyncio.create_task(self._fold_if_possible())

    async def _fold_if_possible(self) -> None:
        with suppress(QueuetyError):
            await self.fold()


async def _fold(tx: Transaction) -> bool:
    """Sum a batch of tallies. Return whether another batch would shrink the table further."""
    tallies = await tx.take(Tally, limit=_FOLD_LIMIT)
    groups: defaultdict[tuple[str, str], list[tuple[int, ...]]] = defaultdict(list)
    for tally in tallies:
        groups[tally.queue, tally.handler].append(astuple(tally)[2:])
    sums = {kind: [*map(sum, zip(*rows, strict=True))] for kind, rows in groups.items()}
    await tx.put([Tally(*kind, *counts) for kind, counts in sums.items() if any(counts)])
    return len(tallies) == _FOLD_LIMIT and len(sums) < _FOLD_LIMIT / 2
