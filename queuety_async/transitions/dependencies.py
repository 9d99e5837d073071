"""`after()` and chains. A link is an unmet dependency, and a job counts its links.

A producer only writes links. When the job falls due its parents are marked as watched, which
sends their ends through a unit of work. So an open transaction that holds a new dependant blocks
no parent, and a parent that ends meanwhile is not missed.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from queuety_async.storage.jobs import JobState, JobStatus
from queuety_async.storage.records import Link, among
from queuety_async.transitions.unit import DELETED, AlarmKind, UnitOfWork

UNBROKEN = among("broken", [0])
_LINKS_AT_ONCE = 2000
_JOBS_AT_ONCE = 250  # a cancelled chain ends one job at each turn, for several statements


async def check_dependencies(unit: UnitOfWork, jobs: Sequence[JobState]) -> None:
    if not jobs:
        return
    links = await unit.tx.find(Link, among("job_id", [job.id for job in jobs]))
    counts = Counter(link.job_id for link in links)
    for job in jobs:
        job.blockers = counts[job.id]
        unit.unblock(job, 0)
    parents = {link.needs_id for link in links}
    for parent in (await unit.load(parents)).values():
        parent.watched = True
    await resume_following(unit, parents)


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
        links = []
        if allowance > 0:
            needed = among("needs_id", parents.keys())
            links = await unit.tx.take(Link, needed, UNBROKEN, limit=allowance)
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
