"""A batch too large to keep in memory, checked in full before any of it is stored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from tempfile import TemporaryFile

import msgspec

from queuety_async.inserts.draft import Draft
from queuety_async.inserts.enqueue import check_budgets, check_parents, costs_of, enqueue
from queuety_async.storage.protocol import Transaction


class Spool:
    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        self._sizes: list[int] = []
        self._parents: set[int] = set()
        self._costs: Counter[int] = Counter()

    def add(self, drafts: Sequence[Draft]) -> None:
        self._sizes.append(self._file.write(msgspec.msgpack.encode(drafts)))
        self._parents.update(parent for draft in drafts for parent in draft.after)
        self._costs += costs_of(drafts)

    def __iter__(self) -> Iterator[list[Draft]]:
        self._file.seek(0)
        for size in self._sizes:
            yield msgspec.msgpack.decode(self._file.read(size), type=list[Draft])

    async def enqueue(self, tx: Transaction) -> list[int]:
        await check_parents(tx, self._parents)
        await check_budgets(tx, self._costs)
        ids: list[int] = []
        for drafts in self:
            ids += await enqueue(tx, drafts, ids[-1] if ids else 0)
        return ids

    def close(self) -> None:
        self._file.close()
