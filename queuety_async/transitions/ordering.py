"""What an operator's retry or cancel of an ended job means for its order key."""

from collections.abc import Collection, Sequence

from queuety_async.storage.jobs import JobState, JobStatus, JobSummary, Stage
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import OrderKey, WorkflowRow, among
from queuety_async.transitions.unit import UnitOfWork


async def _lock_turns(unit: UnitOfWork, names: Collection[str]) -> dict[str, int | None]:
    """Lock these keys, and return the job that has the turn of each."""
    unit.order_keys.update(names)
    return {key.name: key.job_id for key in await unit.tx.lock_or_create(OrderKey, names)}


async def without_overlap(unit: UnitOfWork, ended: Sequence[JobSummary]) -> list[JobSummary]:
    """Leave out the workflows that must have their key's turn to resume, and cannot have it.

    A workflow's children run again as soon as it is retried, so it cannot wait in line.
    """
    ordered = {job.id: job.order_key for job in ended if job.order_key is not None}
    if not ordered or not (flows := await unit.tx.find(WorkflowRow, among("id", ordered))):
        return list(ended)
    turns = await _lock_turns(unit, {ordered[flow.id] for flow in flows})
    for flow in sorted(flows, key=lambda flow: flow.id):
        turns[ordered[flow.id]] = turns[ordered[flow.id]] or flow.id
    await unit.tx.put([OrderKey(name, job_id) for name, job_id in turns.items()])
    blocked = {flow.id for flow in flows} - {*turns.values()}
    return [job for job in ended if job.id not in blocked]


async def rejoin_order(unit: UnitOfWork, revived: Collection[JobState]) -> None:
    """Put each job back in its place, which is ahead of any later job that has yet to start."""
    if not (ordered := [(job.order_key, job) for job in revived if job.order_key is not None]):
        return
    keys = await unit.tx.find(OrderKey, among("name", {name for name, _ in ordered}))
    turns = {key.name: key.job_id or 0 for key in keys}
    waiting = await unit.load(turns.values())
    for name, job in ordered:
        if turns.get(name) != job.id:
            unit.requeue(job, Stage.ORDERED)
            holder = waiting.get(turns.get(name, 0))
            if holder is not None and holder.id > job.id and _has_not_started(holder):
                unit.leave_line(holder)
                unit.requeue(holder, Stage.ORDERED)
                unit.end_turn(holder.id, name)


async def has_turn(tx: Transaction, job: JobSummary) -> bool:
    keys = [] if job.order_key is None else await tx.find(OrderKey, among("name", [job.order_key]))
    return any(key.job_id == job.id for key in keys)


async def cancel_if_blocking(unit: UnitOfWork, job: JobSummary) -> bool:
    """Cancel a buried job that holds up its order key. Return False if it is not one."""
    if job.status != JobStatus.BURIED or not await has_turn(unit.tx, job):
        return False
    await unit.tx.restore([job.id])
    unit.count(job.queue, job.handler, job.status, -1)
    unit.count(job.queue, job.handler, JobStatus.PENDING, +1)
    unit.cancel((await unit.load([job.id]))[job.id])
    return True


def _has_not_started(job: JobState) -> bool:
    return job.worker_id is None and job.started_at is None
