"""A connection that spells our statements for the configured schema, and sends writes together."""

import re
from collections.abc import Awaitable
from functools import lru_cache
from typing import Any

import asyncpg

Row = asyncpg.Record

DRIVER_ERRORS = (
    OSError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)


@lru_cache(maxsize=1024)
def in_schema(statement: str, schema: str) -> str:
    """Statements name the default schema, so that they can be pasted into psql as they are."""
    return statement.replace('"queuety"', f'"{schema}"').replace("queuety.", f'"{schema}".')


class Session:
    def __init__(self, connection: asyncpg.Connection[Row], schema: str) -> None:
        self.connection = connection
        self.schema = schema
        self.silent_ticks = 0  # counted by the pool since the last statement was sent
        self.committing = False  # so a lost answer leaves the outcome unknown
        self.idle_since = 0.0
        self.must_begin = False  # a lone statement would get an isolation level that is too strict
        self._deferred: dict[str, tuple[object, ...]] = {}

    @property
    def encoding(self) -> str:
        return str(self.connection.get_settings().server_encoding)

    async def fetch(self, statement: str, *arguments: object) -> list[Row]:
        if self._deferred:
            await self.flush()
        self.silent_ticks = 0
        if self.must_begin and not self.connection.is_in_transaction():
            async with self.connection.transaction(isolation="read_committed"):
                return await self.fetch(statement, *arguments)
        return await self._fetch(statement, arguments)

    async def value(self, statement: str, *arguments: object) -> Any:
        return (await self.fetch(statement, *arguments))[0][0]

    async def script(self, statements: str) -> None:
        self.silent_ticks = 0
        await self.connection.execute(in_schema(statements, self.schema))

    async def defer(self, write: str, *arguments: object) -> None:
        """Hold back a write, given as the items of a WITH clause, until the next read or flush.

        Writes that go together save round trips, but must be to different rows.
        """
        if write in self._deferred:
            await self.flush()
        self._deferred[write] = arguments

    async def flush(self) -> None:
        writes, self._deferred = self._deferred, {}
        if writes:
            statement = _combined(tuple((write, len(given)) for write, given in writes.items()))
            await self.fetch(statement, *(value for given in writes.values() for value in given))

    async def rollback(self) -> None:
        self._deferred = {}
        await self.script("rollback")

    def _fetch(self, statement: str, arguments: tuple[object, ...]) -> Awaitable[list[Row]]:
        return self.connection.fetch(in_schema(statement, self.schema), *arguments)


@lru_cache(maxsize=256)
def _combined(writes: tuple[tuple[str, int], ...]) -> str:
    parts, offset = [], 0
    for write, count in writes:
        parts.append(re.sub(r"\$(\d+)", lambda n, by=offset: f"${int(n[1]) + by}", write))  # type: ignore[misc]
        offset += count
    return f"with {', '.join(parts)} select"
