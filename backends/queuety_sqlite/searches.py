"""Finding and counting the jobs that match a query."""

from itertools import starmap

from queuety_async.storage.jobs import JobQuery, StoredJob
from queuety_async.storage.toolkit import letters_of
from queuety_sqlite.payloads import PAYLOAD
from queuety_sqlite.records import Records
from queuety_sqlite.session import json_list

UNHAPPY = "status <> 'completed'"  # spelled out so that the partial index is seen to apply

_STORED = """id, handler, queue, priority, {}, options, meta, parent_id, status, attempts,
    max_attempts, created_at, due_at, started_at"""
_FILTERS = {
    "ids": "id in (select value from json_each({0}))",
    "status": "status = {0}",
    "queue": "queue = {0}",
    "handler": "handler = {0}",
    "meta": """meta is not null and not exists (
        select key, value from json_each({0}) except select key, value from json_each(meta))""",
    "parent_id": "parent_id = {0}",
    "gate": "+gate = {0} and stage = 'parked'",  # its index is not in the order of ids
    "before": "id < {0}",
    "after": "id > {0}",
    # A payload is shown with spaces between its parts, and stored without.
    "search": f"({PAYLOAD} "
    + """glob replace(replace({0}, '": ', '":'), ', "', ',"')
    or (attempts > 1 or status <> 'completed' and started_at is not null) and (
        select type || ': ' || message from queuety_failures where job_id = job.id
        order by at desc limit 1
    ) glob {0})""",
}
# No index leads to running jobs, but the records of claims do.
_CLAIMED = "select distinct value from queuety_claims, json_each(job_ids)"


class Searches(Records):
    async def jobs(self, query: JobQuery) -> list[StoredJob]:
        live, history, arguments = _sources(query)
        payload, result = (
            column if query.cut_at is None else f"substr({column}, 1, {query.cut_at:d})"
            for column in (PAYLOAD, "result")
        )
        stored = _STORED.format(payload)
        parts = [f"select {stored}, null, null, null {source}" for source in live]
        parts += [f"select {stored}, finished_at, {result}, note {source}" for source in history]
        if not parts:
            return []
        statement = f"{' union all '.join(parts)} order by id desc limit ?{len(arguments) + 1}"
        rows = await self.session.fetch(statement, *arguments, query.limit)
        return list(starmap(StoredJob, rows))

    async def count(self, query: JobQuery) -> int:
        live, history, arguments = _sources(query)
        counts = " + ".join(f"(select count(*) {source})" for source in live + history)
        return (await self.session.fetch(f"select {counts}", *arguments))[0][0] if counts else 0


def _sources(query: JobQuery) -> tuple[list[str], list[str], list[object]]:
    """Return the FROM clauses, none or one each, for unfinished jobs and for history."""
    given = {name: value for name in _FILTERS if (value := getattr(query, name)) is not None}
    if "ids" in given:
        given["ids"] = json_list(given["ids"])
    if query.search is not None:
        given["search"] = f"*{''.join(map(_one_of, letters_of(query.search)))}*"
    tests = [_FILTERS[name].format(f"?{number}") for number, name in enumerate(given, 1)]
    where = " and ".join(tests) or "true"
    unhappy = f" and {UNHAPPY}" if query.skips_completed else ""
    ended = "" if query.ended_before is None else f" and finished_at < {query.ended_before:f}"
    live = "queuety_jobs as job"
    if query.reads_only_held:
        live = f"({_CLAIMED}) as held cross join {live} on job.id = held.value"
    return (
        [f"from {live} where {where}"] * query.reads_unfinished,
        [f"from queuety_history as job where {where}{unhappy}{ended}"] * query.reads_history,
        list(given.values()),
    )


def _one_of(letters: list[str]) -> str:
    is_plain = len(letters) == 1 and letters[0] not in "*?["
    return letters[0] if is_plain else f"[{''.join(letters)}]"
