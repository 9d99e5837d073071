"""Inserting jobs."""

from collections.abc import Collection, Sequence
from functools import cache

from msgspec.structs import astuple

from queuety_async.storage.jobs import NewJob
from queuety_async.storage.toolkit import shared_columns, topics_of
from queuety_postgres.records import Records
from queuety_postgres.session import Session

_ADD = """
insert into queuety.jobs (
    handler, queue, priority, payload, fingerprint, max_attempts, stage, due_at, created_at,
    options, meta, parent_id, gated, watched, blockers, gate, need, promoted_at,
    fair_key, order_key, expires_at
)
select handler, queue, priority, payload, fingerprint, max_attempts, stage,
    coalesce(at, now + coalesce(delay, 0)), now, options, meta, parent_id,
    coalesce(gated, false), coalesce(watched, false), coalesce(blockers, 0), gate, need,
    case when gate is not null then now end, fair_key, order_key, now + expires_in
from (select (select now from queuety.clock) offset 0) as clock, unnest(
    $1::text[], $2::text[], $3::smallint[], $4::text[], $5::bigint[], $6::integer[], $7::text[],
    $8::float8[], $9::float8[], $10::text[], $11::text[], $12::bigint[], $13::boolean[],
    $14::boolean[], $15::integer[], $16::text[], $17::text[], $18::text[], $19::text[],
    $20::float8[]
) as new (
    handler, queue, priority, payload, fingerprint, max_attempts, stage, delay, at, options, meta,
    parent_id, gated, watched, blockers, gate, need, fair_key, order_key, expires_in
)"""
_TALLY = """
insert into queuety.tallies (queue, handler, pending)
select queue, handler, count(*) from added group by queue, handler"""

_INSERT = f"""
with added as ({_ADD} returning id, queue, handler), tallied as ({_TALLY})
select array(select id from added), pg_current_xact_id()::text,
    (select count({{notify}}($21, message)) from unnest($22::text[]) as message)"""

# Most inserts are of plain jobs that differ only in their payloads. Sending the rest once costs
# the client half as much.
_INSERT_ALIKE = """
with added as (
    insert into queuety.jobs (
        handler, queue, priority, max_attempts, stage, due_at, created_at, payload, fingerprint
    )
    select $1, $2, $3, $4, 'ready', now, now, unnest($5::text[]), unnest($6::bigint[])
    from (select (select now from queuety.clock) offset 0) as clock
    returning id
), tallied as (
    insert into queuety.tallies (queue, handler, pending) values ($2, $1, cardinality($6))
)
select array(select id from added), pg_current_xact_id()::text,
    case when $8::text is not null then {notify}($7, $8) end"""

_ADD_ONE = "select queuety.add_job($1, $2, $3, $4, $5, $6, null, 0, $7), pg_current_xact_id()::text"

_AMEND = """
update queuety.jobs set (payload, expires_at) = (
    select ($2::text[])[i], ($3::float8[])[i] from array_position($1::bigint[], id) as i
)
where id = any($1)"""

_LOCK_KEYS = """
select pg_advisory_xact_lock(hashtext('queuety.keys'), bucket)
from unnest($1::integer[]) as bucket"""
# Each lock takes a place in the server's shared memory, so fingerprints share a few.
_KEY_BUCKETS = 256

_ALWAYS_SENT = NewJob.__struct_fields__.index("delay")


async def insert_jobs(
    session: Session,
    jobs: Sequence[NewJob],
    messages: Sequence[str] = (),
    notify: str = "pg_notify",
) -> tuple[list[int], str]:
    """Return the jobs' ids, and the id of the transaction."""
    if (shared := shared_columns(jobs)) is not None:
        payloads, fingerprints = [job.payload for job in jobs], [job.fingerprint for job in jobs]
        message = messages[0] if messages else None
        rows = await session.fetch(
            _notifying(_INSERT_ALIKE, notify),
            *shared,
            payloads,
            fingerprints,
            session.schema,
            message,
        )
    else:
        rows = await session.fetch(
            _notifying(_INSERT, notify), *_arrays(jobs), session.schema, messages
        )
    return rows[0][0], rows[0][1]


class Inserts(Records):
    transaction_id: str | None = None  # once it has inserted a job
    wakes_workers = False

    @property
    def defers_keys(self) -> bool:
        return self.is_callers

    async def insert(self, jobs: Sequence[NewJob]) -> list[int]:
        if not jobs:
            return []
        self.topics |= (topics := topics_of(jobs))
        if self.is_callers and len(jobs) == 1 and (shared := shared_columns(jobs)):
            channel = self.session.schema if self.wakes_workers else None
            own = jobs[0].payload, jobs[0].fingerprint, channel
            ((job_id, self.transaction_id),) = await self.session.fetch(_ADD_ONE, *shared, *own)
            return [job_id]
        messages = [*topics] if self.wakes_workers else ()
        ids, self.transaction_id = await insert_jobs(self.session, jobs, messages, "queuety.wake")
        return ids

    async def lock_keys(self, fingerprints: Collection[int] | None) -> None:
        if not self.is_callers:
            keys = range(_KEY_BUCKETS) if fingerprints is None else fingerprints
            await self.session.fetch(_LOCK_KEYS, sorted({key % _KEY_BUCKETS for key in keys}))

    async def twins(
        self,
        fingerprints: Collection[int],
        until: str,
        *,
        unresolved_too: bool,
        besides: Collection[int] = (),
    ) -> dict[int, int]:
        statement = "select * from queuety.twins($1, $2, $3, $4, $5)"
        arguments = list(fingerprints), until, unresolved_too, self.is_callers, list(besides)
        return {key: job_id for key, job_id in await self.session.fetch(statement, *arguments)}

    async def amend(self, jobs: Sequence[tuple[int, str, float | None]]) -> None:
        if jobs:
            await self.session.fetch(_AMEND, *zip(*jobs, strict=True))


@cache
def _notifying(statement: str, notify: str) -> str:
    return statement.replace("{notify}", notify)


def _arrays(jobs: Sequence[NewJob]) -> list[tuple[object, ...] | None]:
    """One array a column. `unnest` pads with NULL, so a column that no job uses is not sent."""
    arrays = list(zip(*map(astuple, jobs), strict=True))
    optional = (array if any(array) else None for array in arrays[_ALWAYS_SENT:])
    return [*arrays[:_ALWAYS_SENT], *optional]
