"""Finding and counting the jobs that match a query."""

import re

from queuety_async.storage.jobs import JobQuery, StoredJob
from queuety_async.storage.toolkit import letters_of
from queuety_postgres.records import Records

UNHAPPY = "status <> 'completed'"  # spelled out so that the partial index is seen to apply

_STORED = """id, handler, queue, priority, {}, options, meta, parent_id, status, attempts,
    max_attempts, created_at, due_at, started_at"""
_FILTERS = {
    "ids": "id = any({0})",
    "status": "status = {0}",
    "queue": "queue = {0}",
    "handler": "handler = {0}",
    "meta": "meta is not null and meta::jsonb @> {0}::text::jsonb",
    "parent_id": "parent_id = {0}",
    "gate": "gate = {0} and stage = 'parked'",
    "before": "id < {0}",
    "after": "id > {0}",
    # A payload is shown with spaces between its parts, and stored without.
    "search": r"""(payload ~ replace(replace({0}, '":\ ', '":'), ',\ "', ',"')
    or (attempts > 1 or status <> 'completed' and started_at is not null) and (
        select type || ': ' || message from queuety.failures where job_id = job.id
        order by at desc limit 1
    ) ~ {0})""",
}
# No index leads to running jobs, but the records of claims do.
_RUNNING = """(
    select * from queuety.jobs where id = any(array(select unnest(job_ids) from queuety.claims))
    offset 0
)"""


class Searches(Records):
    async def jobs(self, query: JobQuery) -> list[StoredJob]:
        live, history, arguments = _sources(query)
        # SQL_ASCII counts bytes, so it would cut through a character.
        cuts = query.cut_at is not None and self.session.encoding == "UTF8"
        payload, result = (
            f"substr({column}, 1, {query.cut_at:d})" if cuts else column
            for column in ("payload", "result")
        )
        stored, limit = _STORED.format(payload), f"order by id desc limit ${len(arguments) + 1}"
        parts = [f"select {stored}, null::float8, null, null {source}" for source in live]
        parts += [f"select {stored}, finished_at, {result}, note {source}" for source in history]
        if not parts:
            return []
        union = " union all ".join(f"({part} {limit})" for part in parts)
        statement = f"select * from ({union}) as jobs {limit}"
        return [StoredJob(*r) for r in await self.session.fetch(statement, *arguments, query.limit)]

    async def count(self, query: JobQuery) -> int:
        live, history, arguments = _sources(query)
        counts = " + ".join(f"(select count(*) {source})" for source in live + history)
        return int(await self.session.value(f"select {counts}", *arguments)) if counts else 0


def _sources(query: JobQuery) -> tuple[list[str], list[str], list[object]]:
    """Return the FROM clauses, none or one each, for unfinished jobs and for history."""
    given = {name: value for name in _FILTERS if (value := getattr(query, name)) is not None}
    if query.search is not None:
        letters = letters_of(query.search)
        given["search"] = "".join(map(_one_of, letters))
    tests = [_FILTERS[name].format(f"${number}") for number, name in enumerate(given, 1)]
    where = " and ".join(tests) or "true"
    live = _RUNNING if query.reads_only_held else "queuety.jobs"
    unhappy = f" and {UNHAPPY}" if query.skips_completed else ""
    ended = "" if query.ended_before is None else f" and finished_at < {query.ended_before:f}"
    return (
        [f"from {live} as job where {where}"] * query.reads_unfinished,
        [f"from queuety.history as job where {where}{unhappy}{ended}"] * query.reads_history,
        list(given.values()),
    )


def _one_of(letters: list[str]) -> str:
    return f"[{''.join(letters)}]" if letters[1:] else re.escape(letters[0])
