"""A unit of work's reads and writes of jobs.

Rows are found by `id = any(...)` and matched to their arguments by position, never by a join,
which leaves the planner nothing to get wrong.
"""

from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

from msgspec.structs import astuple

from queuety_async.storage.jobs import CHANGING_FIELDS, Ending, JobState
from queuety_async.storage.protocol import WAIT
from queuety_async.storage.records import IfLocked, Where
from queuety_postgres.records import IF_LOCKED, Records, clause, columns

# Frees the locks of a process that froze between two statements.
IDLE_TIMEOUT = "set local idle_in_transaction_session_timeout = '5s'"

_STATE = columns(JobState)
_CHUNK = 250  # finding a position costs more the longer the array
_changing = attrgetter("id", *CHANGING_FIELDS)

# Each argument has a value for every job, or else one for all: see `_arrays`.
_SAVE = """saved as (
update queuety.jobs set (
    status, stage, due_at, started_at, attempts, max_attempts, crashes, snoozes, worker_id, token,
    gated, watched, blockers, gate, need, promoted_at, holds
) = (
    select ($2::text[])[least(i, cardinality($2))], ($3::text[])[least(i, cardinality($3))],
        ($4::float8[])[least(i, cardinality($4))], ($5::float8[])[least(i, cardinality($5))],
        ($6::integer[])[least(i, cardinality($6))], ($7::integer[])[least(i, cardinality($7))],
        ($8::integer[])[least(i, cardinality($8))], ($9::integer[])[least(i, cardinality($9))],
        ($10::bigint[])[least(i, cardinality($10))], ($11::bigint[])[least(i, cardinality($11))],
        ($12::boolean[])[least(i, cardinality($12))], ($13::boolean[])[least(i, cardinality($13))],
        ($14::integer[])[least(i, cardinality($14))], ($15::text[])[least(i, cardinality($15))],
        ($16::text[])[least(i, cardinality($16))], ($17::float8[])[least(i, cardinality($17))],
        ($18::text[])[least(i, cardinality($18))]
    from array_position($1::bigint[], id) as i
)
where id = any($1))"""

_ARCHIVE = """
ended as (
    delete from queuety.jobs where id = any($1::bigint[]) returning *, array_position($1, id) as i
), archived as (
insert into queuety.history (
    id, fingerprint, created_at, due_at, started_at, finished_at, parent_id, priority, queue,
    handler, payload, options, meta, fair_key, order_key,
    status, attempts, max_attempts, crashes, result, note
)
select id, fingerprint, created_at, due_at, started_at, (select now from queuety.clock), parent_id,
    priority, queue, handler, payload, options, meta, fair_key, order_key,
    ($2::text[])[least(i, cardinality($2))], ($3::integer[])[least(i, cardinality($3))],
    ($4::integer[])[least(i, cardinality($4))], ($5::integer[])[least(i, cardinality($5))],
    ($6::text[])[least(i, cardinality($6))], ($7::text[])[least(i, cardinality($7))]
from ended)"""

# An update would read the table, and that can make a serializable transaction fail. An upsert does
# not. If the job is gone this inserts a stand-in, which the rollback removes.
_MARK_COMPLETED = """
insert into queuety.jobs as job (
    id, fingerprint, created_at, due_at, max_attempts, priority, stage, queue, handler, payload
) values ($1, 0, 0, 0, 0, 0, '', '', '', '')
on conflict (id) do update set status = 'completed', watched = true
where job.worker_id = $2 and job.token = $3 and job.status = 'processing'
returning worker_id"""

_RESTORE = """
with revived as (delete from queuety.history where id = any($1) returning *)
insert into queuety.jobs (
    id, fingerprint, created_at, due_at, started_at, parent_id, max_attempts, attempts, crashes,
    priority, queue, handler, payload, options, meta, stage, gated, watched, fair_key, order_key
)
select id, fingerprint, created_at, (select now from queuety.clock), started_at, parent_id,
    max_attempts, attempts, crashes, priority, queue, handler, payload, options, meta, 'ready',
    true, true, fair_key, order_key
from revived"""

_DUE = f"""
select {_STATE} from queuety.jobs
where stage = 'scheduled' and due_at <= (select now from queuety.clock)
order by due_at limit $1 for no key update skip locked"""

_HELD = f"""
select {_STATE} from queuety.jobs
where id = any(array(select unnest(job_ids) from queuety.claims where worker_id = $1))
    and worker_id = $1
order by id for no key update"""

_FIRSTS = f"""
select first.* from unnest($1::text[]) as name, lateral (
    select {_STATE} from queuety.jobs where order_key = name and stage in ('ordered', 'unresolved')
    order by order_key, id limit 1 for no key update nowait
) as first"""

_PREDECESSORS = """
select (
    select id from queuety.jobs
    where order_key = name and stage in ('ordered', 'unresolved') and id < place
    order by order_key desc, id desc limit 1
) from unnest($1::text[], $2::bigint[]) as places (name, place)"""

_EXPIRE = """
with expired as (
    delete from queuety.charges where ctid = any(array(
        select due.ctid from unnest($1::text[]) as name, lateral (
            select ctid from queuety.charges where gate = name and expires_at <= $2
            order by expires_at limit $3
        ) as due
    )) returning gate, units
), sums as (
    select gate as name, sum(units)::bigint as units, count(units) as charges
    from (select * from expired union all select unnest($1), null) as every_gate group by gate
)
select name, coalesce(units, 0), (
    select expires_at from queuety.charges where gate = name
    order by expires_at offset sums.charges limit 1
) from sums"""

_PROMOTE = """
promoted as (
    update queuety.jobs set stage = 'ready', promoted_at = $2
    where id = any(array(select id from queuety.jobs where id = any($1) for no key update nowait))
)"""


class Transitions(Records):
    async def load(
        self, *where: Where, limit: int | None = None, if_locked: IfLocked = WAIT
    ) -> list[JobState]:
        order = "order by id" if where[0].field == "id" else ""
        statement = (
            f"select {_STATE} from queuety.jobs {clause(where, limit)} {order} "
            f"for no key update {IF_LOCKED[if_locked]}"
        )
        return await self._states(statement, *(condition.value for condition in where))

    async def due(self, limit: int) -> list[JobState]:
        return await self._states(_DUE, limit)

    async def firsts(self, order_keys: Collection[str]) -> list[JobState]:
        return await self._states(_FIRSTS, list(order_keys))

    async def predecessors(self, places: Sequence[tuple[str, int]]) -> list[int]:
        rows = await self.session.fetch(_PREDECESSORS, *zip(*places, strict=True))
        return [row[0] or 0 for row in rows]

    async def held_by(self, worker_id: int) -> list[JobState]:
        await self.session.fetch("select pg_advisory_xact_lock($1)", worker_id)
        return await self._states(_HELD, worker_id)

    async def save(self, jobs: Sequence[JobState]) -> None:
        for start in range(0, len(jobs), _CHUNK):
            rows = map(_changing, jobs[start : start + _CHUNK])
            await self.session.defer(_SAVE, *_arrays(rows))

    async def mark_completed(self, job_id: int, worker_id: int, token: int) -> bool:
        await self.session.script(IDLE_TIMEOUT)  # the handler has only its commit left to do
        rows = await self.session.fetch(_MARK_COMPLETED, job_id, worker_id, token)
        return bool(rows and rows[0][0] == worker_id)

    async def archive(self, endings: Sequence[Ending]) -> None:
        for start in range(0, len(endings), _CHUNK):
            rows = map(astuple, endings[start : start + _CHUNK])
            await self.session.defer(_ARCHIVE, *_arrays(rows))

    async def restore(self, ids: Sequence[int]) -> None:
        await self.session.fetch(_RESTORE, ids)

    async def erase(self, ids: Sequence[int]) -> None:
        await self.session.fetch("delete from queuety.history where id = any($1)", ids)

    async def expire_charges(
        self, gates: Collection[str], now: float, limit: int
    ) -> list[tuple[str, int, float | None]]:
        rows = await self.session.fetch(_EXPIRE, list(gates), now, limit)
        return [(gate, units, frees_at) for gate, units, frees_at in rows]

    async def promote(self, ids: Sequence[int], now: float) -> None:
        await self.session.defer(_PROMOTE, ids, now)

    async def _states(self, statement: str, *arguments: object) -> list[JobState]:
        return [JobState(*row) for row in await self.session.fetch(statement, *arguments)]


def _arrays(rows: Iterable[tuple[object, ...]]) -> list[tuple[object, ...]]:
    """One array a column. A value that every row has is sent once, as elements are slow to send."""
    arrays = zip(*rows, strict=True)
    return [array[:1] if array.count(array[0]) == len(array) else array for array in arrays]
