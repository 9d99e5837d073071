"""A connection as procedures use it. Async only in form: it runs on the connection's thread."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

import msgspec

Row = Sequence[Any]

_NUMBERED = re.compile(r"\?(\d+)")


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
        statement, arrange = _unnumbered(statement)
        return self._cursor.execute(statement, arrange(arguments) if arrange else arguments)

    async def each(self, statement: str, rows: Iterable[Row]) -> None:
        statement, arrange = _unnumbered(statement)
        self._cursor.executemany(statement, map(arrange, rows) if arrange else rows)


@lru_cache(maxsize=512)
def _unnumbered(statement: str) -> tuple[str, Callable[[Row], Row] | None]:
    """Replace each `?1` by `?`. Python 3.12.0 to 3.12.3 take it for a name, and warn."""
    if not (positions := [int(number) - 1 for number in _NUMBERED.findall(statement)]):
        return statement, None
    first = slice(positions[0], positions[0] + 1)
    arrange = itemgetter(*positions) if positions[1:] else itemgetter(first)
    return _NUMBERED.sub("?", statement), arrange
