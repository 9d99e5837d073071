"""Inserting jobs."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import astuple

from queuety_async.storage.jobs import NewJob
from queuety_async.storage.toolkit import shared_columns, topics_of
from queuety_sqlite.records import Records
from queuety_sqlite.session import json_list

_INSERT = """
insert into queuety_jobs (
    handler, queue, priority, payload, fingerprint, max_attempts, stage, due_at, created_at,
    options, meta, parent_id, gated, watched, blockers, gate, need, promoted_at
) values (
    ?1, ?2, ?3, ?4, ?5, ?6, ?7, coalesce(?9, ?18 + coalesce(?8, 0)), ?18,
    ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, iif(?16 is null, null, ?18)
)"""

# Most inserts are of plain jobs that differ only in their payloads. Binding a value costs about
# as much as storing it, so the rest is bound once for many rows.
_INSERT_ALIKE = """
insert into queuety_jobs (
    handler, queue, priority, max_attempts, stage, due_at, created_at, payload, fingerprint
) select ?, ?, ?, ?, 'ready', ?, ?5, column1, column2 from (values {})"""
_ALIKE_SIZES = {n: _INSERT_ALIKE.format(", ".join(["(?, ?)"] * n)) for n in (200, 25, 5, 1)}
_TALLY = "insert into queuety_tallies (queue, handler, pending) values (?, ?, ?)"

_INDEX_NEW_JOBS = """
update queuety_jobs set twin_indexed = 1 where id > (select indexed_until from queuety_state)"""
_NOTE_INDEXED = """
update queuety_state set indexed_until = newest
from (select max(id) as newest from queuety_jobs) where newest > indexed_until"""
_TWINS = """
select value, (
    select id from queuety_jobs indexed by queuety_jobs_twins
    where twin_indexed and fingerprint = value
        and status in ('pending', 'processing')
        and (?2 = 'finished' or status = 'pending' and id not in (select id from queuety_workflows))
) from json_each(?1)"""

_kind = attrgetter("queue", "handler")


class Inserts(Records):
    async def insert(self, jobs: Sequence[NewJob]) -> list[int]:
        if not jobs:
            return []
        now = await self.now()
        if (shared := shared_columns(jobs)) is not None:
            await self.session.fetch(_TALLY, jobs[0].queue, jobs[0].handler, len(jobs))
            await self._insert_alike((*shared, now), jobs)
        else:
            kinds = Counter(map(_kind, jobs))
            await self.session.each(_TALLY, [(*kind, added) for kind, added in kinds.items()])
            await self.session.each(_INSERT, [(*astuple(job), now) for job in jobs])
        self.topics |= topics_of(jobs)
        last = (await self.session.fetch("select last_insert_rowid()"))[0][0]
        return list(range(last - len(jobs) + 1, last + 1))  # nobody else is writing

    async def insert_unique(self, jobs: Sequence[NewJob], until: str) -> list[tuple[int, bool]]:
        await self.session.fetch(_INDEX_NEW_JOBS)
        await self.session.fetch(_NOTE_INDEXED)
        sought = json_list([job.fingerprint for job in jobs])
        twins = {row[0]: row[1] for row in await self.session.fetch(_TWINS, sought, until)}
        added = iter(await self.insert([job for job in jobs if not twins[job.fingerprint]]))
        return [
            (twin, False) if (twin := twins[job.fingerprint]) else (next(added), True)
            for job in jobs
        ]

    async def _insert_alike(self, shared: tuple[object, ...], jobs: Sequence[NewJob]) -> None:
        values = [value for job in jobs for value in (job.payload, job.fingerprint)]
        start = 0
        for size, statement in _ALIKE_SIZES.items():
            while (end := start + 2 * size) <= len(values):
                await self.session.fetch(statement, *shared, *values[start:end])
                start = end
