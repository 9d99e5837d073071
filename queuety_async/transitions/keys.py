"""Applying keys' rules to the jobs that were stored in applications' transactions.

Such a transaction only appends its job, since a key's lock could mean waiting for another. Once it
has committed, the job either goes on or is dropped for the job that covers it, and its id is kept.
"""

from collections import defaultdict

from queuety_async.definitions.options import COLLECT, DEBOUNCE, read_options_leniently
from queuety_async.inserts.enqueue import CHUNK_BYTES
from queuety_async.inserts.keys import ORDERED, find_twins, remember_twins
from queuety_async.inserts.merging import Arrival, merge
from queuety_async.limits.demands import UNRESOLVED
from queuety_async.storage.jobs import JobQuery, JobState, Stage
from queuety_async.storage.records import Alias, IfLocked, Link, among
from queuety_async.transitions.locking import Rank
from queuety_async.transitions.refunds import owe_refunds
from queuety_async.transitions.unit import UnitOfWork

_BATCH = 1000

Keyed = list[tuple[int, JobState]]  # with their fingerprints


async def resolve_keys(unit: UnitOfWork) -> bool:
    """Return True if there may be more."""
    unit.locks.next(Rank.OTHER_JOBS)
    found = await unit.tx.load(among("gate", [UNRESOLVED]), limit=_BATCH, if_locked=IfLocked.SKIP)
    by_kind: defaultdict[str, Keyed] = defaultdict(list)
    size = 0
    for job in sorted(found, key=lambda job: job.id):
        kind, fingerprint, length = str(job.need).split()
        if size <= CHUNK_BYTES:
            by_kind[kind].append((int(fingerprint), unit.track([job])[0]))
        size += int(length) if kind in (DEBOUNCE, COLLECT) else 0
    by_kind.pop(ORDERED, None)
    if by_kind:
        await unit.tx.lock_keys({key for jobs in by_kind.values() for key, _ in jobs})
    covered, kept = dict[int, int](), dict[int, int]()
    for kind, jobs in by_kind.items():
        is_merged = kind in (DEBOUNCE, COLLECT)
        covered |= await (_merge(unit, jobs) if is_merged else _twins(unit, jobs, kind, kept))
    aliases = [Alias(job_id, other) for job_id, other in covered.items() if other != job_id]
    for job in unit.jobs.values():
        unit.leave_line(job)
        unit.requeue(job, Stage.SCHEDULED if job.order_key is None else Stage.ORDERED)
    if aliases:
        await _drop(unit, aliases)
    return len(found) == _BATCH or size > CHUNK_BYTES


async def _twins(unit: UnitOfWork, jobs: Keyed, until: str, kept: dict[int, int]) -> dict[int, int]:
    dispatches = [(key, job.parent_id) for key, job in jobs]
    twins = await find_twins(unit.tx, until, dispatches, unresolved_too=False)
    covering = {key: twins.get(key) or kept.setdefault(key, job.id) for key, job in jobs}
    await remember_twins(unit.tx, until, covering)
    return {job.id: covering[key] for key, job in jobs}


async def _merge(unit: UnitOfWork, jobs: Keyed) -> dict[int, int]:
    query = JobQuery(len(jobs), ids=[job.id for _, job in jobs])
    rows = {row.id: row for row in await unit.tx.jobs(query)}
    arrivals = {
        job.id: Arrival(job, key, rule, row.payload, row.created_at, job.expires_at)
        for key, job in jobs
        if (rule := read_options_leniently((row := rows[job.id]).options).merge)
    }
    stored = await merge(unit.tx, list(arrivals.values()), IfLocked.FAIL)
    return {job_id: covering for job_id, (covering, _) in zip(arrivals, stored, strict=True)}


async def _drop(unit: UnitOfWork, aliases: list[Alias]) -> None:
    ids = [alias.id for alias in aliases]
    for job_id in ids:
        owe_refunds(unit, unit.jobs[job_id])
    await unit.discard([unit.jobs[job_id] for job_id in ids])
    await unit.tx.put(aliases)
    await unit.tx.take(Link, among("job_id", ids))
    links = await unit.tx.find(Link, among("needs_id", ids))
    for dependant in (await unit.load({link.job_id for link in links} - {*ids})).values():
        if dependant.stage == Stage.WAITING:
            unit.requeue(dependant, Stage.SCHEDULED)  # so that its parents are looked at again
