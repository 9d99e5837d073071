"""Resolving the unique jobs that were stored in applications' transactions.

Such a transaction only appends its job, since looking for a twin could mean waiting for another.
Once it has committed, the job either goes on or is dropped for its twin, and its id is kept.
"""

from collections import defaultdict

from queuety_async.limits.demands import UNRESOLVED
from queuety_async.storage.jobs import JobState, Stage
from queuety_async.storage.records import Alias, IfLocked, Link, among
from queuety_async.transitions.locking import Rank
from queuety_async.transitions.unit import UnitOfWork

_BATCH = 1000


async def resolve_keys(unit: UnitOfWork) -> bool:
    """Return True if there may be more."""
    unit.locks.next(Rank.OTHER_JOBS)
    found = await unit.tx.load(among("gate", [UNRESOLVED]), limit=_BATCH, if_locked=IfLocked.SKIP)
    by_rule: defaultdict[str, list[tuple[int, JobState]]] = defaultdict(list)
    for job in sorted(unit.track(found), key=lambda job: job.id):
        until, fingerprint = str(job.need).split()
        by_rule[until].append((int(fingerprint), job))
    if found:
        await unit.tx.lock_keys({key for jobs in by_rule.values() for key, _ in jobs})
    kept: dict[int, int] = {}
    aliases = []
    for until, jobs in by_rule.items():
        twins = await unit.tx.twins({key for key, _ in jobs}, until, unresolved_too=False)
        for key, job in jobs:
            if (twin := twins.get(key) or kept.setdefault(key, job.id)) != job.id:
                aliases.append(Alias(job.id, twin))
            else:
                unit.leave_line(job)
                unit.requeue(job, Stage.SCHEDULED)
    if aliases:
        await _drop(unit, aliases)
    return len(found) == _BATCH


async def _drop(unit: UnitOfWork, aliases: list[Alias]) -> None:
    ids = [alias.id for alias in aliases]
    await unit.discard([unit.jobs[job_id] for job_id in ids])
    await unit.tx.put(aliases)
    await unit.tx.take(Link, among("job_id", ids))
    links = await unit.tx.find(Link, among("needs_id", ids))
    for dependant in (await unit.load({link.job_id for link in links} - {*ids})).values():
        if dependant.stage == Stage.WAITING:
            unit.requeue(dependant, Stage.SCHEDULED)  # so that its parents are looked at again
