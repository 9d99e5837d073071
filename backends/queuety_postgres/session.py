"""A connection that spells our statements for the configured schema."""

from functools import lru_cache
from typing import Any

import asyncpg

Row = asyncpg.Record


@lru_cache(maxsize=1024)
def in_schema(statement: str, schema: str) -> str:
    """Statements name the default schema, so that they can be pasted into psql as they are."""
    return statement.replace('"queuety"', f'"{schema}"').replace("queuety.", f'"{schema}".')


class Session:
    def __init__(self, connection: "asyncpg.Connection[Row]", schema: str) -> None:
        self.connection = connection
        self.schema = schema
        self.silent_ticks = 0  # counted by the pool since the last statement was sent
        self.committing = False  # so a lost answer leaves the outcome unknown
        self.idle_since = 0.0

    async def fetch(self, statement: str, *arguments: object) -> list[Row]:
        self.silent_ticks = 0
        return await self.connection.fetch(in_schema(statement, self.schema), *arguments)

    async def value(self, statement: str, *arguments: object) -> Any:
        return (await self.fetch(statement, *arguments))[0][0]

    async def script(self, statements: str) -> None:
        self.silent_ticks = 0
        await self.connection.execute(in_schema(statements, self.schema))
