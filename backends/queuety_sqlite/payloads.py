"""Large payloads are kept in a table of their own, and their jobs' rows hold an empty text.

SQLite rewrites a whole row to change any column, so a payload in the row would be written again
by every claim, retry and move to history.
"""

from collections.abc import Iterable

from queuety_sqlite.session import Session

LARGEST_IN_ROW = 2000

#: The payload of the row called `job`.
PAYLOAD = """iif(
    payload = '', coalesce((select text from queuety_payloads where job_id = job.id), ''), payload
)"""


def in_row(payload: str) -> str:
    return payload if len(payload) <= LARGEST_IN_ROW else ""


async def store_large(session: Session, payloads: Iterable[tuple[int, str]]) -> None:
    if large := [pair for pair in payloads if len(pair[1]) > LARGEST_IN_ROW]:
        await session.each("insert into queuety_payloads values (?, ?)", large)


async def delete_large(session: Session, listed_ids: str) -> None:
    statement = "delete from queuety_payloads where job_id in (select value from json_each(?))"
    await session.fetch(statement, listed_ids)
