"""The two ways to reach SQLite: on our connection's thread, or through a caller's connection."""

import sqlite3
from collections.abc import Awaitable, Iterable, Sequence
from typing import Any, Protocol

import aiosqlite
import msgspec

from queuety_async.storage.protocol import T

Row = Sequence[Any]


def json_list(values: object) -> str:
    """A list as one parameter, for `json_each`. Never for payloads, which it cuts at a NUL."""
    return msgspec.json.encode(values).decode()


class Session(Protocol):
    async def fetch(self, statement: str, *arguments: object) -> Sequence[Row]: ...

    async def each(self, statement: str, rows: Iterable[Row]) -> None: ...


class OwnSession:
    """Async only in form: it runs on the connection's thread and never waits."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    async def fetch(self, statement: str, *arguments: object) -> Sequence[Row]:
        return self._database.execute(statement, arguments).fetchall()

    async def each(self, statement: str, rows: Iterable[Row]) -> None:
        self._database.executemany(statement, rows)


class BorrowedSession:
    def __init__(self, connection: aiosqlite.Connection) -> None:
        self._connection = connection

    async def fetch(self, statement: str, *arguments: object) -> Sequence[Row]:
        async with self._connection.execute(statement, arguments) as cursor:
            cursor.row_factory = None  # the caller's may make dicts
            return list(await cursor.fetchall())

    async def each(self, statement: str, rows: Iterable[Row]) -> None:
        await (await self._connection.executemany(statement, rows)).close()

    async def autocommits(self) -> bool:
        def ask(database: sqlite3.Connection) -> bool:
            # From Python 3.12, `autocommit` can overrule the isolation level.
            return getattr(database, "autocommit", None) is True or database.isolation_level is None

        connection = self._connection
        return bool(await connection._execute(ask, connection._conn))  # type: ignore[no-untyped-call]

    async def commit_after(self, work: Awaitable[T]) -> T:
        try:
            result = await work
            await self.fetch("commit")
        finally:
            if self._connection.in_transaction:
                await self.fetch("rollback")
        return result
