"""A unit of work's reads and writes of jobs."""

from collections.abc import Collection, Sequence
from itertools import starmap
from operator import attrgetter

from msgspec.structs import astuple

from queuety_async.storage.jobs import CHANGING_FIELDS, Ending, JobState
from queuety_async.storage.protocol import WAIT
from queuety_async.storage.records import IfLocked, Where
from queuety_sqlite.payloads import delete_large
from queuety_sqlite.records import Records, arguments, clause, columns
from queuety_sqlite.session import LISTED_IDS, json_list

_SELECT = f"select {columns(JobState)} from queuety_jobs"
_SAVE = f"update queuety_jobs set {' = ?, '.join(CHANGING_FIELDS)} = ? where id = ?"
_changing = attrgetter(*CHANGING_FIELDS, "id")

_ARCHIVE = """
insert into queuety_history (
    id, status, attempts, max_attempts, crashes, result, note, finished_at, queue, handler,
    priority, fingerprint, created_at, due_at, started_at, parent_id, options, meta, payload,
    fair_key, order_key
)
select ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, queue, handler,
    priority, fingerprint, created_at, due_at, started_at, parent_id, options, meta, payload,
    fair_key, order_key
from queuety_jobs where id = ?1"""

_MARK_COMPLETED = """
update queuety_jobs set status = 'completed', watched = 1
where id = ? and worker_id = ? and token = ? and status = 'processing' returning id"""

_RESTORE = f"""
insert into queuety_jobs (
    id, queue, handler, priority, fingerprint, created_at, started_at, parent_id, max_attempts,
    attempts, crashes, options, meta, payload, due_at, stage, gated, watched, twin_indexed,
    fair_key, order_key
)
select id, queue, handler, priority, fingerprint, created_at, started_at, parent_id, max_attempts,
    attempts, crashes, options, meta, payload, ?2, 'ready', 1, 1,
    id <= (select indexed_until from queuety_state), fair_key, order_key
from queuety_history where {LISTED_IDS}"""
_ERASE = f"delete from queuety_history where {LISTED_IDS}"

_DUE = f"""
{_SELECT} indexed by queuety_jobs_scheduled
where stage = 'scheduled' and due_at <= ? order by due_at limit ?"""

_FIRSTS = f"""
{_SELECT} where id in (
    select (
        select id from queuety_jobs indexed by queuety_jobs_ordered
        where order_key = value and stage in ('ordered', 'unresolved') order by id limit 1
    ) from json_each(?)
)"""

_PREDECESSORS = """
select (
    select id from queuety_jobs indexed by queuety_jobs_ordered
    where order_key = value ->> 0 and stage in ('ordered', 'unresolved') and id < value ->> 1
    order by id desc limit 1
) from json_each(?)"""

_HELD = f"""
{_SELECT} where +worker_id = ?1
    and id in (select value from queuety_claims, json_each(job_ids) where worker_id = ?1)"""

_EXPIRE = """
delete from queuety_charges where rowid in (
    select rowid from queuety_charges where gate = ? and expires_at <= ? order by expires_at limit ?
) returning units"""
_NEXT_EXPIRY = "select min(expires_at) from queuety_charges where gate = ?"
_PROMOTE = f"update queuety_jobs set stage = 'ready', promoted_at = ?2 where {LISTED_IDS}"


class Transitions(Records):
    async def load(
        self, *where: Where, limit: int | None = None, if_locked: IfLocked = WAIT
    ) -> list[JobState]:
        return await self._states(f"{_SELECT} {clause(where, limit)}", *arguments(where))

    async def due(self, limit: int) -> list[JobState]:
        return await self._states(_DUE, await self.now(), limit)

    async def firsts(self, order_keys: Collection[str]) -> list[JobState]:
        return await self._states(_FIRSTS, json_list([*order_keys]))

    async def predecessors(self, places: Sequence[tuple[str, int]]) -> list[int]:
        return [row[0] or 0 for row in await self.session.fetch(_PREDECESSORS, json_list(places))]

    async def held_by(self, worker_id: int) -> list[JobState]:
        return await self._states(_HELD, worker_id)

    async def save(self, jobs: Sequence[JobState]) -> None:
        await self.session.each(_SAVE, map(_changing, jobs))

    async def mark_completed(self, job_id: int, worker_id: int, token: int) -> bool:
        return bool(await self.session.fetch(_MARK_COMPLETED, job_id, worker_id, token))

    async def archive(self, endings: Sequence[Ending]) -> None:
        now = await self.now()
        await self.session.each(_ARCHIVE, [(*astuple(ending), now) for ending in endings])
        ids = json_list([ending.id for ending in endings])
        await self.session.fetch(f"delete from queuety_jobs where {LISTED_IDS}", ids)

    async def restore(self, ids: Sequence[int]) -> None:
        await self.session.fetch(_RESTORE, json_list(ids), await self.now())
        await self.session.fetch(_ERASE, json_list(ids))

    async def erase(self, ids: Sequence[int]) -> None:
        await self.session.fetch(_ERASE, json_list(ids))
        await delete_large(self.session, json_list(ids))

    async def expire_charges(
        self, gates: Collection[str], now: float, limit: int
    ) -> list[tuple[str, int, float | None]]:
        expiries = []
        for gate in gates:
            units = sum(row[0] for row in await self.session.fetch(_EXPIRE, gate, now, limit))
            expiries.append((gate, units, (await self.session.fetch(_NEXT_EXPIRY, gate))[0][0]))
        return expiries

    async def promote(self, ids: Sequence[int], now: float) -> None:
        await self.session.fetch(_PROMOTE, json_list(ids), now)

    async def _states(self, statement: str, *values: object) -> list[JobState]:
        return list(starmap(JobState, await self.session.fetch(statement, *values)))
