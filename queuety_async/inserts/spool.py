"""A batch too large to keep in memory, checked in full before any of it is stored."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from tempfile import TemporaryFile

import msgspec

from queuety_async.inserts.draft import Draft
from queuety_async.inserts.enqueue import (
    check_budgets,
    check_parents,
    costs_of,
    enqueue,
    parents_of,
)
from queuety_async.inserts.ordering import pass_turns
from queuety_async.storage.protocol import Transaction


class Spool:
    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        self._sizes: list[int] = []
        self.parents: set[int] = set()
        self._has_keys = False
        self._costs: Counter[int] = Counter()

    def add(self, drafts: Sequence[Draft]) -> None:
        self._sizes.append(self._file.write(msgspec.msgpack.encode(drafts)))
        self.parents |= parents_of(drafts)
        self._has_keys = self._has_keys or any(draft.rule for draft in drafts)
        self._costs += costs_of(drafts)

    def __iter__(self) -> Iterator[list[Draft]]:
        self._file.seek(0)
        for size in self._sizes:
            yield msgspec.msgpack.decode(self._file.read(size), type=list[Draft])

    async def enqueue(self, tx: Transaction, known: Set[int]) -> list[int]:
        await check_parents(tx, self.parents - known)
        await check_budgets(tx, self._costs)
        if self._has_keys:
            await tx.lock_keys(None)  # at once, since its chunks would not take them in order
        ids: list[int] = []
        order_keys: set[str] = set()
        for drafts in self:
            ids += await enqueue(tx, drafts, ids[-1] if ids else 0, self.parents, order_keys)
        await pass_turns(tx, order_keys)  # last, so that they are locked in order, and briefly
        return ids

    def close(self) -> None:
        self._file.close()
