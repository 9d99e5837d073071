"""Reading jobs and counts."""

from collections.abc import Collection, Sequence

from queuety_async.storage.jobs import JobSummary, Line
from queuety_async.storage.records import Gate, Output, Tally
from queuety_postgres.records import columns
from queuety_postgres.searches import UNHAPPY, Searches

_STANDING = "id, handler, queue, status, parent_id, created_at, order_key"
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

_FRONT = """
select min(due_at) as due_at, count(*) < $2 or bool_or(due_at <= created_at) as is_sure from (
    select due_at, created_at {} and queue = name and -priority = level and worker_id is null
    order by -priority, {} limit $2
) as jobs"""
_EARLIEST_DUE = f"""
select coalesce(min(due_at), 'infinity'), bool_and(is_sure)
from unnest($1::text[]) with ordinality as queues (name, position), generate_series(-3, 0) as level,
    lateral (
        ({_FRONT.format(_UNKEYED, "id")}) union all ({_FRONT.format(_KEYED, "fair_key, id")})
    ) as front
group by position order by position"""

_BLOCKED_KEYS = f"""
select order_key, id, (
    select count(*) from (
        select from queuety.jobs
        where order_key = job.order_key and stage in ('ordered', 'unresolved') limit $2
    ) as behind
) from queuety.history as job
where status = 'buried' and {UNHAPPY} and order_key is not null
    and id = (select job_id from queuety.order_keys where name = job.order_key)
order by id limit $1"""

_FAIR_KEYS = """
select queue, fair_key, count(*) from (
    select queue, fair_key, status from queuety.jobs order by id desc limit $2
) as newest
where fair_key is not null and status = 'pending'
group by queue, fair_key order by 3 desc, 1, 2 limit $1"""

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


class Queries(Searches):
    async def summaries(self, ids: Collection[int]) -> list[JobSummary]:
        statement = f"""
            select {_STANDING}, null::float8 from queuety.jobs where id = any($1)
            union all select {_STANDING}, finished_at from queuety.history where id = any($1)"""
        return [JobSummary(*row) for row in await self.session.fetch(statement, list(ids))]

    async def history(self, after_id: int, limit: int, status: str | None) -> list[JobSummary]:
        only = "$3::text is null" if status is None else f"status = $3 and {UNHAPPY}"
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

    async def earliest_due(self, queues: Sequence[str], limit: int) -> list[tuple[float, bool]]:
        return [(row[0], row[1]) for row in await self.session.fetch(_EARLIEST_DUE, queues, limit)]

    async def blocked_keys(self, limit: int, most: int) -> list[tuple[str, int, int]]:
        return [(key, id, n) for key, id, n in await self.session.fetch(_BLOCKED_KEYS, limit, most)]

    async def fair_keys(self, limit: int, newest: int) -> list[tuple[str, str, int]]:
        return [(q, key, n) for q, key, n in await self.session.fetch(_FAIR_KEYS, limit, newest)]

    async def next_due(self) -> float | None:
        due_at: float | None = await self.session.value(_NEXT_DUE)
        return due_at

    async def upcoming(self, queues: Sequence[str] | None) -> bool:
        return bool(await self.session.value(_UPCOMING, queues))
