"""The clock, and the records kept beside jobs."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache

import msgspec

from queuety_async.storage.protocol import WAIT
from queuety_async.storage.records import IfLocked, Record, Where
from queuety_postgres.session import Session

IF_LOCKED = {IfLocked.WAIT: "", IfLocked.FAIL: "nowait", IfLocked.SKIP: "skip locked"}

_TESTS = {"in": "= any", "is": "is not distinct from ", "<=": "<= ", ">=": ">= "}


class Records:
    def __init__(self, session: Session, *, is_callers: bool = False) -> None:
        self.session = session
        self.is_callers = is_callers  # it is the application's transaction, not ours
        self.topics: set[str] = set()

    def announce(self, topic: str) -> None:
        self.topics.add(topic)

    async def now(self) -> float:
        now: float = await self.session.value("select now from queuety.clock")
        return now

    async def find[R: Record](
        self, kind: type[R], *where: Where, limit: int | None = None
    ) -> list[R]:
        statement = f"select {columns(kind)} from queuety.{kind.TABLE} {clause(where, limit)}"
        return await self._records(kind, statement, where)

    async def lock[R: Record](
        self, kind: type[R], *where: Where, if_locked: IfLocked = WAIT
    ) -> list[R]:
        statement = (
            f"select {columns(kind)} from queuety.{kind.TABLE} {clause(where)} "
            f"order by 1 for no key update {IF_LOCKED[if_locked]}"
        )
        return await self._records(kind, statement, where)

    async def lock_or_create[R: Record](self, kind: type[R], names: Collection[str]) -> list[R]:
        other = kind.__struct_fields__[1]
        statement = (
            f"insert into queuety.{kind.TABLE} as own (name) select unnest($1::text[]) "
            f"on conflict (name) do update set {other} = own.{other} returning {columns(kind)}"
        )
        return [kind(*row) for row in await self.session.fetch(statement, in_lock_order(names))]

    async def take[R: Record](
        self, kind: type[R], *where: Where, limit: int | None = None, if_locked: IfLocked = WAIT
    ) -> list[R]:
        chosen = clause(where, limit)
        if limit is not None or if_locked is not WAIT:
            rows = (
                f"select ctid from queuety.{kind.TABLE} {chosen} for update {IF_LOCKED[if_locked]}"
            )
            chosen = f"where ctid = any(array({rows}))"
        statement = f"delete from queuety.{kind.TABLE} {chosen} returning {columns(kind)}"
        return await self._records(kind, statement, where)

    async def put(self, records: Sequence[Record]) -> None:
        if records:
            kind = type(records[0])
            write = f"put_{kind.TABLE} as ({_upsert(kind)})"
            await self.session.defer(write, msgspec.json.encode(records).decode())

    async def _records[R: Record](
        self, kind: type[R], statement: str, where: Sequence[Where]
    ) -> list[R]:
        rows = await self.session.fetch(statement, *(condition.value for condition in where))
        return [kind(*row) for row in rows]


def in_lock_order(names: Iterable[str]) -> list[str]:
    return sorted(names)


def columns(kind: type[msgspec.Struct]) -> str:
    return ", ".join(kind.__struct_fields__)


def clause(where: Sequence[Where], limit: int | None = None) -> str:
    """Field names come from the core's code; only values come from users, as parameters."""
    tests = [
        f"{field} {_TESTS[test]}(${number})" for number, (field, test, _) in enumerate(where, 1)
    ]
    text = f"where {' and '.join(tests)}" if tests else ""
    if limit is None:
        return text
    bounded = [condition.field for condition in where if condition.test in ("<=", ">=")]
    return text + (f" order by {bounded[0]}" if bounded else "") + f" limit {limit:d}"


@cache
def _upsert(kind: type[Record]) -> str:
    # As JSON, since asyncpg spends longer on an array's element than the server on a whole row.
    statement = (
        f"insert into queuety.{kind.TABLE} ({columns(kind)}) select {columns(kind)} "
        f"from json_populate_recordset(null::queuety.{kind.TABLE}, $1::text::json)"
    )
    key, rest = kind.__struct_fields__[: kind.KEY], kind.__struct_fields__[kind.KEY :]
    if not key:
        return statement
    changes = ", ".join(f"{name} = excluded.{name}" for name in rest)
    action = f"update set {changes}" if rest else "nothing"
    return f"{statement} on conflict ({', '.join(key)}) do {action}"
