"""Inserting jobs."""

from collections.abc import Sequence

from msgspec.structs import astuple

from queuety_async.storage.jobs import NewJob
from queuety_async.storage.toolkit import shared_columns, topics_of
from queuety_postgres.records import Records
from queuety_postgres.session import Session

_ADD = """
insert into queuety.jobs (
    handler, queue, priority, payload, fingerprint, max_attempts, stage, due_at, created_at,
    options, meta, parent_id, gated, watched, blockers, gate, need, promoted_at, unique_until
)
select handler, queue, priority, payload, fingerprint, max_attempts, stage,
    coalesce(at, now + coalesce(delay, 0)), now, options, meta, parent_id,
    coalesce(gated, false), coalesce(watched, false), coalesce(blockers, 0), gate, need,
    case when gate is not null then now end, $18::text
from (select (select now from queuety.clock) offset 0) as clock, unnest(
    $1::text[], $2::text[], $3::smallint[], $4::text[], $5::bigint[], $6::integer[], $7::text[],
    $8::float8[], $9::float8[], $10::text[], $11::text[], $12::bigint[], $13::boolean[],
    $14::boolean[], $15::integer[], $16::text[], $17::text[]
) as new (
    handler, queue, priority, payload, fingerprint, max_attempts, stage, delay, at, options, meta,
    parent_id, gated, watched, blockers, gate, need
)"""
_TALLY = """
insert into queuety.tallies (queue, handler, pending)
select queue, handler, count(*) from added group by queue, handler"""

_INSERT = f"""
with added as ({_ADD} returning id, queue, handler), tallied as ({_TALLY})
select array(select id from added),
    (select count(pg_notify($19, message)) from unnest($20::text[]) as message)"""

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
select array(select id from added), case when $8::text is not null then pg_notify($7, $8) end"""

_INSERT_UNIQUE = f"""
with added as (
    {_ADD}
    on conflict (fingerprint, unique_until) where unique_until is not null do nothing
    returning id, queue, handler, fingerprint
), tallied as ({_TALLY})
select fingerprint, id from added"""

_ALWAYS_SENT = NewJob.__struct_fields__.index("delay")


async def insert_jobs(
    session: Session, jobs: Sequence[NewJob], messages: Sequence[str] = ()
) -> list[int]:
    if (shared := shared_columns(jobs)) is not None:
        payloads, fingerprints = [job.payload for job in jobs], [job.fingerprint for job in jobs]
        message = messages[0] if messages else None
        rows = await session.fetch(
            _INSERT_ALIKE, *shared, payloads, fingerprints, session.schema, message
        )
    else:
        rows = await session.fetch(_INSERT, *_arrays(jobs), None, session.schema, messages)
    ids: list[int] = rows[0][0]
    return ids


class Inserts(Records):
    async def insert(self, jobs: Sequence[NewJob]) -> list[int]:
        self.topics |= topics_of(jobs)
        return await insert_jobs(self.session, jobs) if jobs else []

    async def insert_unique(self, jobs: Sequence[NewJob], until: str) -> list[tuple[int, bool]]:
        found: dict[int, tuple[int, bool]] = {}
        # An insert that loses to a concurrent one waits for its commit; the next look sees it.
        while sought := [job.fingerprint for job in jobs if job.fingerprint not in found]:
            twins = "select * from queuety.twins($1, $2, $3)"
            for fingerprint, job_id, queue in await self.session.fetch(
                twins, sought, until, self.stays_open
            ):
                found[fingerprint] = (job_id, False)
                if self.stays_open:
                    self.announce(queue)  # claims pass over the twin while we have it locked
            if missing := [job for job in jobs if job.fingerprint not in found]:
                added = await self.session.fetch(_INSERT_UNIQUE, *_arrays(missing), until)
                found.update((fingerprint, (job_id, True)) for fingerprint, job_id in added)
                self.topics |= topics_of(missing)
        return [found[job.fingerprint] for job in jobs]


def _arrays(jobs: Sequence[NewJob]) -> list[tuple[object, ...] | None]:
    """One array a column. `unnest` pads with NULL, so a column that no job uses is not sent."""
    arrays = list(zip(*map(astuple, jobs), strict=True))
    optional = (array if any(array) else None for array in arrays[_ALWAYS_SENT:])
    return [*arrays[:_ALWAYS_SENT], *optional]
