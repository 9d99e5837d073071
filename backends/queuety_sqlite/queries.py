"""Reading jobs and counts."""

from collections.abc import Collection, Sequence
from itertools import starmap

from queuety_async.storage.jobs import JobSummary, Line
from queuety_async.storage.records import Gate, Output, Tally, among, at_least
from queuety_sqlite.searches import UNHAPPY, Searches
from queuety_sqlite.session import LISTED_IDS, json_list

_STANDING = "id, handler, queue, status, parent_id, created_at, order_key"
_SUMS = "sum(pending), sum(processing), sum(completed), sum(buried), sum(cancelled)"

_MISCOUNTS = f"""
select queue, handler, {_SUMS} from (
    select queue, handler, -pending as pending, -processing as processing,
        -completed as completed, -buried as buried, -cancelled as cancelled
    from queuety_tallies
    union all
    select queue, handler, sum(status = 'pending'), sum(status = 'processing'),
        sum(status = 'completed'), sum(status = 'buried'), sum(status = 'cancelled')
    from (
        select queue, handler, status from queuety_jobs
        union all select queue, handler, status from queuety_history
    ) group by queue, handler
)
group by queue, handler having ({_SUMS}) <> (0, 0, 0, 0, 0)"""

_LINES = """
select gate, handler, need, count(*), min(id) from queuety_jobs indexed by queuety_jobs_in_line
where gate is not null and stage <> 'ready' group by gate, handler, need"""

# Each recursion hops through the index: from gate to gate, then from queue to queue.
_GATES = """
with recursive gates (name) as (
    select min(gate) from queuety_jobs where gate > ?1
    union all
    select (select min(gate) from queuety_jobs where gate > name) from gates
    where instr(name, ?1) = 1
), lines (at_gate, of_queue) as (
    select name, (select min(queue) from queuety_jobs where gate = name) from gates
    where instr(name, ?1) = 1
    union all
    select at_gate, (select min(queue) from queuety_jobs where gate = at_gate and queue > of_queue)
    from lines where of_queue is not null
)
select at_gate, of_queue from lines where of_queue is not null"""

_UNKEYED = """from queuety_jobs indexed by queuety_jobs_ready
    where stage = 'ready' and fair_key is null"""
_KEYED = """from queuety_jobs indexed by queuety_jobs_fair
    where fair_key is not null and stage = 'ready'"""
_UNCLAIMED = "and queue = name and priority = level and worker_id is null"
_READY_QUEUES = f"""
with recursive queues (name) as (
    select ''
    union all
    select (select min(queue) from (
        select min(queue) as queue {_UNKEYED} and queue > name
        union all select min(queue) {_KEYED} and queue > name
    )) from queues where name is not null
), keys (name, level, of_key, n) as (
    select name, value, '', 0 from queues, json_each('[0, 1, 2, 3]') where name <> ''
    union all
    select name, level, (
        select fair_key {_KEYED} {_UNCLAIMED} and fair_key > of_key order by fair_key limit 1
    ), n + 1
    from keys where of_key is not null and n < ?
)
select name, min(iif(
    of_key = '',
    (select due_at {_UNKEYED} {_UNCLAIMED} order by id limit 1),
    (select due_at {_KEYED} {_UNCLAIMED} and fair_key = of_key order by id limit 1)
)) from keys group by name"""

_FRONT = """
select min(due_at) as due_at, count(*) < ?2 or max(due_at <= created_at) as is_sure from (
    select due_at, created_at {} and queue = ?1 and priority = {} and worker_id is null
    order by {} limit ?2
)"""
_FRONTS = [
    _FRONT.format(source, priority, order)
    for source, order in ((_UNKEYED, "id"), (_KEYED, "fair_key, id"))
    for priority in range(4)
]
_EARLIEST_DUE = (
    f"select coalesce(min(due_at), 9e999), min(is_sure) from ({' union all '.join(_FRONTS)})"
)

_BLOCKED_KEYS = f"""
select order_key, id, (
    select count(*) from (
        select 1 from queuety_jobs indexed by queuety_jobs_ordered
        where order_key = job.order_key and stage in ('ordered', 'unresolved') limit ?2
    )
) from queuety_history as job
where status = 'buried' and {UNHAPPY} and order_key is not null
    and id = (select job_id from queuety_order_keys where name = job.order_key)
order by id limit ?1"""

_FAIR_KEYS = """
select queue, fair_key, count(*) from (
    select queue, fair_key, status from queuety_jobs order by id desc limit ?2
)
where fair_key is not null and status = 'pending'
group by queue, fair_key order by 3 desc, 1, 2 limit ?1"""

_NEXT_DUE = """
select min(due_at) from (
    select min(due_at) as due_at from queuety_jobs where stage = 'scheduled'
    union all select * from (
        select expires_at from queuety_jobs indexed by queuety_jobs_expiring
        where expires_at is not null and status = 'pending' order by expires_at limit 1
    )
    union all select min(due_at) from queuety_alarms
    union all select min(review_at) from queuety_gates where review_at is not null
)"""

_USAGE = """
select name, used - case when frees_at <= ?1 then (
        select coalesce(sum(units), 0) from queuety_charges where gate = name and expires_at <= ?1
    ) else 0 end, capacity, parked, has_line, has_lapsed, frees_at, review_at, kept_for, kept_need,
    override, last_keys
from queuety_gates"""

_UPCOMING = """
select exists (
    select 1 from (
        select queue from queuety_jobs where stage = 'scheduled'
        union all select queue from queuety_jobs indexed by queuety_jobs_in_line
        where gate is not null and stage = 'parked'
    )
    where (?1 = 'null' or queue in (select value from json_each(?1)))
        and queue not in queuety_pauses
)"""


class Queries(Searches):
    async def summaries(self, ids: Collection[int]) -> list[JobSummary]:
        statement = f"""
            select {_STANDING}, null from queuety_jobs where {LISTED_IDS}
            union all select {_STANDING}, finished_at from queuety_history where {LISTED_IDS}"""
        return list(starmap(JobSummary, await self.session.fetch(statement, json_list(list(ids)))))

    async def history(self, after_id: int, limit: int, status: str | None) -> list[JobSummary]:
        only = "?3 is null" if status is None else f"status = ?3 and {UNHAPPY}"
        statement = f"""
            select {_STANDING}, finished_at from queuety_history
            where id > ?1 and {only} order by id limit ?2"""
        return list(
            starmap(JobSummary, await self.session.fetch(statement, after_id, limit, status))
        )

    async def counts(self) -> list[Tally]:
        statement = f"select queue, handler, {_SUMS} from queuety_tallies group by queue, handler"
        return list(starmap(Tally, await self.session.fetch(statement)))

    async def miscounts(self) -> list[Tally]:
        return list(starmap(Tally, await self.session.fetch(_MISCOUNTS)))

    async def usage(self, gates: Collection[str] | None) -> list[Gate]:
        now = await self.now()
        if gates is None:
            return list(starmap(Gate, await self.session.fetch(_USAGE, now)))
        statement = f"{_USAGE} where name in (select value from json_each(?2))"
        return list(starmap(Gate, await self.session.fetch(statement, now, json_list(list(gates)))))

    async def output(self, places: Sequence[tuple[int, int]], limit: int) -> list[list[Output]]:
        later = [(among("stream_id", [id]), at_least("last_number", n + 1)) for id, n in places]
        return [await self.find(Output, *where, limit=limit) for where in later]

    async def lines(self) -> list[Line]:
        return list(starmap(Line, await self.session.fetch(_LINES)))

    async def gates_in_use(self, prefix: str) -> list[tuple[str, str]]:
        return [(gate, queue) for gate, queue in await self.session.fetch(_GATES, prefix)]

    async def ready_queues(self, keys: int = 1) -> dict[str, float | None]:
        return {queue: due_at for queue, due_at in await self.session.fetch(_READY_QUEUES, keys)}

    async def earliest_due(self, queues: Sequence[str], limit: int) -> list[tuple[float, bool]]:
        rows = [(await self.session.fetch(_EARLIEST_DUE, queue, limit))[0] for queue in queues]
        return [(due_at, bool(is_sure)) for due_at, is_sure in rows]

    async def blocked_keys(self, limit: int, most: int) -> list[tuple[str, int, int]]:
        return [(key, id, n) for key, id, n in await self.session.fetch(_BLOCKED_KEYS, limit, most)]

    async def fair_keys(self, limit: int, newest: int) -> list[tuple[str, str, int]]:
        return [(q, key, n) for q, key, n in await self.session.fetch(_FAIR_KEYS, limit, newest)]

    async def next_due(self) -> float | None:
        due_at: float | None = (await self.session.fetch(_NEXT_DUE))[0][0]
        return due_at

    async def upcoming(self, queues: Sequence[str] | None) -> bool:
        return bool((await self.session.fetch(_UPCOMING, json_list(queues)))[0][0])
