"""Inserting jobs."""

from collections import Counter
from collections.abc import Collection, Sequence
from operator import attrgetter

from msgspec.structs import astuple, replace

from queuety_async.storage.jobs import NewJob
from queuety_async.storage.toolkit import shared_columns, topics_of
from queuety_sqlite.payloads import LARGEST_IN_ROW, delete_large, in_row, store_large
from queuety_sqlite.records import Records
from queuety_sqlite.session import json_list

_INSERT = """
insert into queuety_jobs (
    handler, queue, priority, payload, fingerprint, max_attempts, stage, due_at, created_at,
    options, meta, parent_id, gated, watched, blockers, gate, need, promoted_at,
    fair_key, order_key, expires_at
) values (
    ?1, ?2, ?3, ?4, ?5, ?6, ?7, coalesce(?9, ?21 + coalesce(?8, 0)), ?21,
    ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, iif(?16 is null, null, ?21), ?18, ?19, ?21 + ?20
)"""
_AMEND = "update queuety_jobs set payload = ?2, expires_at = ?3 where id = ?1"

# Most inserts are of plain jobs that differ only in their payloads. Binding a value costs about
# as much as storing it, so the rest is bound once for many rows.
_INSERT_ALIKE = """
insert into queuety_jobs (
    handler, queue, priority, max_attempts, stage, due_at, created_at, payload, fingerprint
) select ?, ?, ?, ?, 'ready', ?, ?, column1, column2 from (values {})"""
_ALIKE_SIZES = {n: _INSERT_ALIKE.format(", ".join(["(?, ?)"] * n)) for n in (200, 25, 5, 1)}
_TALLY = "insert into queuety_tallies (queue, handler, pending) values (?, ?, ?)"

_UNINDEXED = (
    "select indexed_until, (select coalesce(max(id), 0) from queuety_jobs) from queuety_state"
)
_INDEXED_AT_ONCE = 20_000
_LAST_OF_BATCH = "select id from queuety_jobs where id > ? order by id limit 1 offset ?"
_TWINS = """
select value, (
    select id from queuety_jobs indexed by queuety_jobs_twins
    where twin_indexed and fingerprint = value and id not in (select value from json_each(?3))
        and status in ('pending', 'processing')
        and (?2 <> 'started' or status = 'pending' and id not in (select id from queuety_workflows))
) from json_each(?1)"""

_kind = attrgetter("queue", "handler")


class IndexBehind(Exception):
    """Too many jobs are missing from the index of twins to add them in one transaction."""


class Inserts(Records):
    defers_keys = False  # no other transaction can be writing
    may_restart = False  # nothing would be lost by rolling back and running the procedure again

    async def insert(self, jobs: Sequence[NewJob]) -> list[int]:
        if not jobs:
            return []
        now, payloads = await self.now(), [job.payload for job in jobs]
        if has_large := max(map(len, payloads)) > LARGEST_IN_ROW:
            jobs = [replace(job, payload=in_row(job.payload)) for job in jobs]
        if (shared := shared_columns(jobs)) is not None:
            await self.session.fetch(_TALLY, jobs[0].queue, jobs[0].handler, len(jobs))
            await self._insert_alike((*shared, now, now), jobs)
        else:
            kinds = Counter(map(_kind, jobs))
            await self.session.each(_TALLY, [(*kind, added) for kind, added in kinds.items()])
            await self.session.each(_INSERT, [(*astuple(job), now) for job in jobs])
        self.topics |= topics_of(jobs)
        self.may_restart = False  # or its own jobs would be behind at every run
        last = (await self.session.fetch("select last_insert_rowid()"))[0][0]
        ids = list(range(last - len(jobs) + 1, last + 1))  # nobody else is writing
        if has_large:
            await store_large(self.session, zip(ids, payloads, strict=True))
        return ids

    async def lock_keys(self, fingerprints: Collection[int] | None) -> None:
        pass  # a writer has the whole database locked

    async def twins(
        self,
        fingerprints: Collection[int],
        until: str,
        *,
        unresolved_too: bool,
        besides: Collection[int] = (),
    ) -> dict[int, int]:
        while not await self.index_new_jobs():
            if self.may_restart:
                raise IndexBehind
        rows = await self.session.fetch(
            _TWINS, json_list([*fingerprints]), until, json_list([*besides])
        )
        return {fingerprint: job_id for fingerprint, job_id in rows if job_id is not None}

    async def amend(self, jobs: Sequence[tuple[int, str, float | None]]) -> None:
        await self.session.each(_AMEND, [(id, in_row(payload), at) for id, payload, at in jobs])
        await delete_large(self.session, json_list([job[0] for job in jobs]))
        await store_large(self.session, {id: payload for id, payload, _ in jobs}.items())

    async def index_new_jobs(self) -> bool:
        """Add a batch of jobs to the index of twins. Return whether that was all of them."""
        ((indexed, newest),) = await self.session.fetch(_UNINDEXED)
        if newest <= indexed:
            return True
        beyond = await self.session.fetch(_LAST_OF_BATCH, indexed, _INDEXED_AT_ONCE)
        last = beyond[0][0] if beyond else newest
        mark = "update queuety_jobs set twin_indexed = 1 where id > ? and id <= ?"
        await self.session.fetch(mark, indexed, last)
        await self.session.fetch("update queuety_state set indexed_until = ?", last)
        return not beyond or last == newest

    async def _insert_alike(self, shared: tuple[object, ...], jobs: Sequence[NewJob]) -> None:
        values = [value for job in jobs for value in (job.payload, job.fingerprint)]
        start = 0
        for size, statement in _ALIKE_SIZES.items():
            while (end := start + 2 * size) <= len(values):
                await self.session.fetch(statement, *shared, *values[start:end])
                start = end
