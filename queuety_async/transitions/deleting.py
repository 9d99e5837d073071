"""Deleting jobs. They end in one transaction, with all that this implies, and go in the next."""

from collections.abc import Collection

from queuety_async.storage.jobs import JobStatus
from queuety_async.transitions.purging import forget
from queuety_async.transitions.unit import DELETED, UnitOfWork


async def end_for_deletion(
    unit: UnitOfWork, ids: Collection[int], status: str | None = None
) -> list[int]:
    """Return those that can go: all that are not running, and that still have `status`."""
    unfinished, ended = await unit.load(ids), []
    for job in await unit.tx.summaries(ids):
        is_running = job.finished_at is None and job.status != JobStatus.PENDING
        # One that was pending may have been cancelled with an earlier batch's job.
        was_pending = (status, job.status) == (JobStatus.PENDING, JobStatus.CANCELLED)
        if is_running or not (status in (None, job.status) or was_pending):
            continue
        if job.id in unfinished:
            unit.cancel(unfinished[job.id], "it was deleted")
        is_completed = job.status == JobStatus.COMPLETED
        unit.ended_parents[job.id] = JobStatus.COMPLETED if is_completed else DELETED
        ended.append(job.id)
    return ended


async def forget_ended(unit: UnitOfWork, ids: Collection[int]) -> int:
    """Return how many are gone. One that has been retried meanwhile stays."""
    jobs = [job for job in await unit.tx.summaries(ids) if job.finished_at is not None]
    await forget(unit, jobs)
    for job in jobs:
        if job.order_key is not None:
            unit.end_turn(job.id, job.order_key)
    return len(jobs)
