"""Our statements on an application's psycopg connection. It is imported only for such a one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from queuety_async.errors import InvalidJob
from queuety_async.storage.drivers import NO_QUEUE
from queuety_postgres.session import Session, in_schema

_MISSING = (
    psycopg.errors.UndefinedTable,
    psycopg.errors.UndefinedColumn,
    psycopg.errors.UndefinedFunction,
    psycopg.errors.InvalidSchemaName,
)


class BlockingSession(Session):
    """Async only in form."""

    connection: Any

    async def _fetch(self, statement: str, arguments: tuple[object, ...]) -> list[Any]:
        with _naming_the_queue(), psycopg.RawCursor(self.connection, row_factory=tuple_row) as rows:
            rows.execute(in_schema(statement, self.schema).encode(), [*map(_text, arguments)])
            return rows.fetchall()


class AsyncSession(Session):
    connection: Any

    async def _fetch(self, statement: str, arguments: tuple[object, ...]) -> list[Any]:
        with _naming_the_queue():
            async with psycopg.AsyncRawCursor(self.connection, row_factory=tuple_row) as rows:
                await rows.execute(
                    in_schema(statement, self.schema).encode(), [*map(_text, arguments)]
                )
                return await rows.fetchall()


def commits_each_statement(connection: Any) -> bool:
    return (
        bool(connection.autocommit)
        and connection.pgconn.transaction_status == TransactionStatus.IDLE
    )


@contextmanager
def _naming_the_queue() -> Iterator[None]:
    try:
        yield
    except _MISSING as error:
        raise InvalidJob(NO_QUEUE) from error


def _text(value: object) -> str | None:
    """Text has no type of its own, so the server infers each one as it does for asyncpg."""
    if isinstance(value, list | tuple):
        items = ("NULL" if item is None else _quoted(str(item)) for item in value)
        return f"{{{','.join(items)}}}"
    return None if value is None else str(value)


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
