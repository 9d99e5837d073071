"""A connection as procedures use it. Async only in form: it runs on the connection's thread."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

Row = Sequence[Any]

#: The rows whose ids are in the first parameter, a `json_list`.
LISTED_IDS = "id in (select value from json_each(?1))"


def json_list(values: object) -> str:
    """A list as one parameter, for `json_each`. Never for payloads, which it cuts at a NUL."""
    return msgspec.json.encode(values).decode()


class Session:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._cursor = database.cursor()
        self._cursor.row_factory = None  # an application's connection may make dicts

    def close(self) -> None:
        """Call it on the connection's thread.

        A cursor that is collected later resets its cached statement, which may be in use again.
        """
        self._cursor.close()

    async def fetch(self, statement: str, *arguments: object) -> Sequence[Row]:
        return self.rows(statement, *arguments).fetchall()

    def rows(self, statement: str, *arguments: object) -> sqlite3.Cursor:
        """Like `fetch`, but each row is read when it is needed. The next statement ends it."""
        return self._cursor.execute(statement, arguments)

    async def each(self, statement: str, rows: Iterable[Row]) -> None:
        self._cursor.executemany(statement, rows)
