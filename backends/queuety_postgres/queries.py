"""Reading jobs and counts."""

from collections.abc import Collection, Sequence

from queuety_async.storage.jobs import JobQuery, JobSummary, Line, StoredJob
from queuety_async.storage.records import Gate, Output, Tally
from queuety_postgres.records import Records, columns

_STORED = """id, handler, queue, priority, {}, options, meta, parent_id, status, attempts,
    max_attempts, created_at, due_at, started_at"""
_STANDING = "id, handler, queue, status, parent_id, created_at, order_key"
_FILTERS = {
    "ids": "id = any({})",
    "status": "status = {}",
    "queue": "queue = {}",
    "handler": "handler = {}",
    "meta": "meta is not null and meta::jsonb @> {}::text::jsonb",
    "parent_id": "parent_id = {}",
    "before": "id < {}",
}
_UNHAPPY = "status <> 'completed'"  # spelled out so that the partial index is seen to apply

# No index leads to running jobs, but the records of claims do.
_RUNNING = """(
    select * from queuety.jobs where id = any(array(select unnest(job_ids) from queuety.claims))
    offset 0
) as running"""

_SUMS = """sum(pending)::bigint, sum(processing)::bigint, sum(completed)::bigint,
    sum(buried)::bigint, sum(cancelled)::bigint"""

_MISCOUNTS = f"""
select queue, handler, {_SUMS} from (
    select queue, handler, -pending as pending, -processing as processing,
        -completed as completed, -buried as buried, -cancelled as cancelled
    from queuety.tallies
    union all
    select queue, handler, (status = 'pending')::integer, (status = 'processing')::integer,
        (status = 'completed')::integer, (status = 'buried')::integer,
        (status = 'cancelled')::integer
    from (
        select queue, handler, status from queuety.jobs
        union all select queue, handler, status from queuety.history
    ) as jobs
) as differences
group by queue, handler having ({_SUMS}) <> (0, 0, 0, 0, 0)"""

_LINES = """
select gate, handler, need, count(*), min(id) from queuety.jobs
where gate is not null and stage <> 'ready' group by gate, handler, need"""

# The recursion hops through the index from each line to the next.
_GATES = """
with recursive lines (gate, queue) as (
    select $1::text collate "C", '' collate "C"
    union all
    select next.* from lines, lateral (
        select gate, queue from queuety.jobs
        where gate is not null and (gate, queue) > (lines.gate, lines.queue)
        order by gate, queue limit 1
    ) as next
    where starts_with(next.gate, $1)
)
select * from lines offset 1"""

_UNKEYED = "from queuety.jobs where stage = 'ready' and fair_key is null"
_KEYED = "from queuety.jobs where stage = 'ready' and fair_key is not null"
_READY_QUEUES = f"""
with recursive queues (name) as (
    select '' collate "C"
    union all
    select least(
        (select queue {_UNKEYED} and queue > name order by queue limit 1),
        (select queue {_KEYED} and queue > name order by queue limit 1)
    ) from queues where name is not null
)
select name, (
    select min(due_at) from generate_series(-3, 0) as level, lateral (
        with recursive firsts (key, due_at, n) as (
            select '' collate "C", (
                select due_at {_UNKEYED} and queue = name and -priority = level
                    and worker_id is null
                order by -priority, id limit 1
            ), 0
            union all
            select next.*, n + 1 from firsts, lateral (
                select fair_key, due_at {_KEYED} and queue = name and -priority = level
                    and fair_key > key and worker_id is null
                order by -priority, fair_key, id limit 1
            ) as next
            where n < $1
        )
        select due_at from firsts
    ) as first
) from queues where name <> ''"""

# Not min(), for which the planner reads a whole index that it believes to be empty.
_NEXT_DUE = """
select least(
    (select due_at from queuety.jobs where stage = 'scheduled' order by due_at limit 1),
    (
        select expires_at from queuety.jobs where expires_at is not null and status = 'pending'
        order by expires_at limit 1
    ),
    (select due_at from queuety.alarms order by due_at limit 1),
    (select review_at from queuety.gates where review_at is not null order by review_at limit 1)
)"""

_USAGE = """
select name, used - case when frees_at <= now then (
        select coalesce(sum(units), 0)::bigint from queuety.charges
        where gate = name and expires_at <= now
    ) else 0 end, capacity, parked, has_line, has_lapsed, frees_at, review_at, kept_for, kept_need,
    override, last_keys
from queuety.gates, (select (select now from queuety.clock) offset 0) as clock"""

_UPCOMING = """
select exists (
    select from (
        select queue from queuety.jobs where stage = 'scheduled'
        union all select queue from queuety.jobs where gate is not null and stage = 'parked'
    ) as jobs
    where ($1::text[] is null or queue = any($1))
        and queue <> all(array(select queue from queuety.pauses))
)"""

_OUTPUT = f"""
select position, later.* from unnest($1::bigint[], $2::bigint[])
    with ordinality as places (id, seen, position), lateral (
    select {columns(Output)} from queuety.outputs where stream_id = id and last_number > seen
    order by last_number limit $3
) as later"""


class Queries(Records):
    async def jobs(self, query: JobQuery) -> list[StoredJob]:
        given = {name: value for name in _FILTERS if (value := getattr(query, name)) is not None}
        tests = [_FILTERS[name].format(f"${number}") for number, name in enumerate(given, 2)]
        where = " and ".join(tests) or "true"
        live = _RUNNING if query.status == "processing" else "queuety.jobs"
        # SQL_ASCII counts bytes, so it would cut through a character.
        is_unicode = query.cut_at is not None and self.session.encoding == "UTF8"
        payload, result = (
            f"substr({column}, 1, {query.cut_at:d})" if query.cut_at and is_unicode else column
            for column in ("payload", "result")
        )
        stored, parts = _STORED.format(payload), []
        if query.reads_unfinished:
            parts.append(f"select {stored}, null::float8, null, null from {live} where {where}")
        if query.reads_history:
            unhappy = f"and {_UNHAPPY}" if query.skips_completed else ""
            parts.append(
                f"select {stored}, finished_at, {result}, note from queuety.history "
                f"where {where} {unhappy}"
            )
        union = " union all ".join(f"({part} order by id desc limit $1)" for part in parts)
        statement = f"select * from ({union}) as jobs order by id desc limit $1"
        rows = await self.session.fetch(statement, query.limit, *given.values())
        return [StoredJob(*row) for row in rows]

    async def summaries(self, ids: Collection[int]) -> list[JobSummary]:
        statement = f"""
            select {_STANDING}, null::float8 from queuety.jobs where id = any($1)
            union all select {_STANDING}, finished_at from queuety.history where id = any($1)"""
        return [JobSummary(*row) for row in await self.session.fetch(statement, list(ids))]

    async def history(self, after_id: int, limit: int, status: str | None) -> list[JobSummary]:
        only = "$3::text is null" if status is None else f"status = $3 and {_UNHAPPY}"
        statement = f"""
            select {_STANDING}, finished_at from queuety.history
            where id > $1 and {only} order by id limit $2"""
        rows = await self.session.fetch(statement, after_id, limit, status)
        return [JobSummary(*row) for row in rows]

    async def counts(self) -> list[Tally]:
        statement = f"select queue, handler, {_SUMS} from queuety.tallies group by queue, handler"
        return [Tally(*row) for row in await self.session.fetch(statement)]

    async def miscounts(self) -> list[Tally]:
        return [Tally(*row) for row in await self.session.fetch(_MISCOUNTS)]

    async def usage(self, gates: Collection[str] | None) -> list[Gate]:
        if gates is None:
            return [Gate(*row) for row in await self.session.fetch(_USAGE)]
        rows = await self.session.fetch(f"{_USAGE} where name = any($1)", list(gates))
        return [Gate(*row) for row in rows]

    async def output(self, places: Sequence[tuple[int, int]], limit: int) -> list[list[Output]]:
        found: list[list[Output]] = [[] for _ in places]
        for position, *row in await self.session.fetch(_OUTPUT, *zip(*places, strict=True), limit):
            found[position - 1].append(Output(*row))
        return found

    async def lines(self) -> list[Line]:
        return [Line(*row) for row in await self.session.fetch(_LINES)]

    async def gates_in_use(self, prefix: str) -> list[tuple[str, str]]:
        return [(gate, queue) for gate, queue in await self.session.fetch(_GATES, prefix)]

    async def ready_queues(self, keys: int = 1) -> dict[str, float | None]:
        return {queue: due_at for queue, due_at in await self.session.fetch(_READY_QUEUES, keys)}

    async def next_due(self) -> float | None:
        due_at: float | None = await self.session.value(_NEXT_DUE)
        return due_at

    async def upcoming(self, queues: Sequence[str] | None) -> bool:
        return bool(await self.session.value(_UPCOMING, queues))
