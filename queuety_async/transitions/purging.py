"""Removing finished jobs, with all that is kept about them."""

from collections.abc import Collection, Sequence
from functools import partial

from queuety_async.runtime import Database
from queuety_async.storage.jobs import JobStatus, JobSummary
from queuety_async.storage.protocol import Mutex, Transaction
from queuety_async.storage.records import (
    Alias,
    Failure,
    FanOutProgress,
    IfLocked,
    Key,
    Link,
    Notice,
    Output,
    ProgressReport,
    Signal,
    Spend,
    Step,
    Stream,
    SupersededStep,
    WorkflowRow,
    among,
)
from queuety_async.transitions.commit import commit
from queuety_async.transitions.dependencies import UNBROKEN
from queuety_async.transitions.unit import UnitOfWork

_PURGEABLE = (JobStatus.COMPLETED, JobStatus.CANCELLED)
_BATCH = 1000


async def purge(database: Database, days: float) -> int:
    """Remove completed and cancelled jobs that ended more than `days` ago, a batch at a time."""
    cutoff = await database.read(lambda tx: tx.now()) - days * 86400
    purged = after_id = 0
    while True:
        batch = await database.read(partial(_history, after_id=after_id))
        if old := [job.id for job in batch if _has_expired(job, cutoff)]:
            purged += (
                await commit(database, partial(_purge, ids=old, cutoff=cutoff), Mutex.OPERATOR)
            )[0]
        # Ids rise with time, and no job ends before it is made: history needs no index by age.
        if len(batch) < _BATCH or batch[0].created_at > cutoff:
            return purged
        after_id = batch[-1].id


async def forget(unit: UnitOfWork, jobs: Sequence[JobSummary]) -> None:
    ids = [job.id for job in jobs]
    await unit.tx.erase(ids)
    for job in jobs:
        unit.count(job.queue, job.handler, job.status, -1)
    for kind in (Failure, ProgressReport, FanOutProgress, Link, Notice, Alias, Spend):
        await unit.tx.take(kind, among("job_id", ids))
    await unit.tx.take(Key, among("job_id", ids), if_locked=IfLocked.FAIL)
    await unit.tx.take(Link, among("needs_id", ids), among("broken", [1]))
    await unit.tx.take(WorkflowRow, among("id", ids))
    if await unit.tx.take(Stream, among("name", list(map(str, ids)))):
        await unit.tx.take(Output, among("stream_id", ids))
    for kind_of_workflow in (Step, SupersededStep, Signal):
        await unit.tx.take(kind_of_workflow, among("workflow_id", ids))


async def _history(tx: Transaction, after_id: int) -> list[JobSummary]:
    return await tx.history(after_id, _BATCH, None)


def _has_expired(job: JobSummary, cutoff: float) -> bool:
    return job.status in _PURGEABLE and job.finished_at is not None and job.finished_at <= cutoff


async def _purge(unit: UnitOfWork, ids: Collection[int], cutoff: float) -> int:
    tx = unit.tx
    old = {job.id: job for job in await tx.summaries(ids) if _has_expired(job, cutoff)}
    # A workflow that stays may yet be replayed. Earlier jobs first: they decide for later ones.
    steps = await tx.find(Step, among("job_id", old.keys()))
    workflows = await unit.statuses({step.workflow_id for step in steps})
    for step in sorted(steps, key=lambda step: step.workflow_id):
        if step.workflow_id in workflows and step.workflow_id not in old:
            old.pop(step.job_id or 0, None)
    # A dependant that stays may yet run or be retried. Later jobs first: they decide for earlier.
    links = await tx.find(Link, among("needs_id", old.keys()), UNBROKEN)
    for link in sorted(links, key=lambda link: -link.job_id):
        if link.job_id not in old:
            old.pop(link.needs_id, None)
    await forget(unit, list(old.values()))
    return len(old)
