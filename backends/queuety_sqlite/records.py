"""The clock, and the records kept beside jobs."""

import time
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import astuple

from queuety_async.storage.protocol import WAIT
from queuety_async.storage.records import IfLocked, Record, Where, among
from queuety_sqlite.session import Session, json_list


class Records:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.topics: set[str] = set()
        self._clock_shift: float | None = None

    def announce(self, topic: str) -> None:
        self.topics.add(topic)

    async def now(self) -> float:
        # Every process that uses the file is on this host, so its clock is the database's.
        if self._clock_shift is None:
            rows = await self.session.fetch("select clock_shift from queuety_state")
            self._clock_shift = float(rows[0][0])
        return time.time() + self._clock_shift

    async def find[R: Record](
        self, kind: type[R], *where: Where, limit: int | None = None
    ) -> list[R]:
        statement = f"select {columns(kind)} from queuety_{kind.TABLE} {clause(where, limit)}"
        return [kind(*row) for row in await self.session.fetch(statement, *arguments(where))]

    async def lock[R: Record](
        self, kind: type[R], *where: Where, if_locked: IfLocked = WAIT
    ) -> list[R]:
        return await self.find(kind, *where)  # a writer has the whole database locked

    async def lock_or_create[R: Record](self, kind: type[R], names: Collection[str]) -> list[R]:
        stored = await self.find(kind, among("name", names))
        return stored + [kind(*[name]) for name in {*names} - {astuple(row)[0] for row in stored}]

    async def take[R: Record](
        self, kind: type[R], *where: Where, limit: int | None = None, if_locked: IfLocked = WAIT
    ) -> list[R]:
        chosen = clause(where, limit)
        if limit is not None:
            key = ", ".join(kind.__struct_fields__[: kind.KEY]) or "rowid"
            chosen = f"where ({key}) in (select {key} from queuety_{kind.TABLE} {chosen})"
        statement = f"delete from queuety_{kind.TABLE} {chosen} returning {columns(kind)}"
        return [kind(*row) for row in await self.session.fetch(statement, *arguments(where))]

    async def put(self, records: Sequence[Record]) -> None:
        if records:
            kind = type(records[0])
            marks = ", ".join("?" * len(kind.__struct_fields__))
            statement = f"replace into queuety_{kind.TABLE} ({columns(kind)}) values ({marks})"
            await self.session.each(statement, map(astuple, records))


def columns(kind: type[Struct]) -> str:
    return ", ".join(kind.__struct_fields__)


def clause(where: Sequence[Where], limit: int | None = None) -> str:
    """Field names come from the core's code; only values come from users, as parameters."""
    tests = [
        f"{field} in (select value from json_each(?))" if test == "in" else f"{field} {test} ?"
        for field, test, _ in where
    ]
    text = f"where {' and '.join(tests)}" if tests else ""
    if limit is None:
        return text
    bounded = [condition.field for condition in where if condition.test in ("<=", ">=")]
    return text + (f" order by {bounded[0]}" if bounded else "") + f" limit {limit:d}"


def arguments(where: Sequence[Where]) -> list[object]:
    return [json_list(value) if test == "in" else value for _, test, value in where]
