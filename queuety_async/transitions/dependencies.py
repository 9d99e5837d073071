"""`after()` and chains. A link is an unmet dependency, and a job counts its links.

A producer only writes links. When the job falls due, its parents are marked as watched, so that a
unit of work records their ends. A chain's links are watched from the start. An open transaction
that holds a new dependant therefore blocks no parent, and one that ends meanwhile is not missed.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from queuety_async.storage.jobs import JobState, JobStatus, Stage
from queuety_async.storage.records import Alias, Link, among
from queuety_async.transitions.unit import DELETED, AlarmKind, UnitOfWork

UNBROKEN = among("broken", [0])
_LINKS_AT_ONCE = 500
_JOBS_AT_ONCE = 250  # a cancelled chain ends one job at a time, for several statements


async def check_dependencies(unit: UnitOfWork, jobs: Sequence[JobState]) -> None:
    """Have the parents of these due jobs watched. A job whose parent is locked stays due."""
    if not jobs:
        return
    links = await unit.tx.find(Link, among("job_id", [job.id for job in jobs]))
    links = await _past_aliases(unit, links)
    parents = {link.needs_id for link in links}
    unfinished = await unit.load(parents, skip_locked=True)
    for parent in unfinished.values():
        parent.watched = True
    summaries = await unit.tx.summaries(parents - unit.jobs.keys())
    locked = {job.id for job in summaries if job.finished_at is None}
    undecided = {link.job_id for link in links if link.needs_id in locked}
    counts = Counter(link.job_id for link in links)
    for job in jobs:
        job.blockers = counts[job.id]
        if job.id not in undecided:
            unit.requeue(job, Stage.WAITING)
            unit.unblock(job, 0)
    await resume_following(unit, parents - locked)


async def _past_aliases(unit: UnitOfWork, links: list[Link]) -> list[Link]:
    """Point the links to a dropped unique job at its twin."""
    aliases = await unit.tx.find(Alias, among("id", {link.needs_id for link in links}))
    if not (twins := {alias.id: alias.job_id for alias in aliases}):
        return links
    await unit.tx.take(
        Link, among("job_id", {link.job_id for link in links}), among("needs_id", twins)
    )
    pairs = {(link.job_id, twins.get(link.needs_id, link.needs_id)) for link in links}
    covering = set(twins.values())
    await unit.tx.put([Link(*pair) for pair in pairs if pair[1] in covering])
    return [Link(*pair) for pair in pairs]


async def resume_following(unit: UnitOfWork, parents: Collection[int]) -> None:
    statuses = await unit.statuses(parents)
    for parent in parents:
        status = statuses.get(parent, DELETED)
        if status in (JobStatus.COMPLETED, JobStatus.CANCELLED, DELETED):
            unit.ended_parents[parent] = status


async def follow_links(unit: UnitOfWork) -> None:
    """Let the dependants of completed jobs go on, and cancel those of cancelled ones."""
    allowance = _LINKS_AT_ONCE
    while parents := unit.ended_parents:
        unit.ended_parents = {}
        links, needed = [], among("needs_id", parents.keys())
        if allowance > 0:
            links = await unit.tx.take(Link, needed, UNBROKEN, limit=allowance)
        elif not await unit.tx.find(Link, needed, UNBROKEN, limit=1):
            return
        if len(links) >= allowance:
            unit.unfinished_parents.update(parents)
            for parent in parents:
                unit.set_alarm(AlarmKind.DEPENDANTS, str(parent), unit.now)
        allowance -= max(len(links), _LINKS_AT_ONCE // _JOBS_AT_ONCE)

        dependants = await unit.load({link.job_id for link in links})
        broken = []
        for link in links:
            job, status = dependants.get(link.job_id), parents[link.needs_id]
            if status == JobStatus.CANCELLED:
                broken.append(Link(link.job_id, link.needs_id, broken=1))
            if job is None or job.id in unit.endings:
                continue
            if status == JobStatus.COMPLETED:
                unit.unblock(job)
            else:
                unit.cancel(job, f"job {link.needs_id}, which it waited for, was {status}")
        await unit.tx.put(broken)
