"""Retrying, cancelling and deleting the jobs that match a filter, a bounded batch at a time.

The ids are collected first, so that a job which comes to match meanwhile is left alone.
"""

import asyncio
from array import array
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import batched

from queuety_async.admin.filters import Filter, resolved
from queuety_async.admin.records import RetryCount
from queuety_async.admin.scans import Scan
from queuety_async.errors import ConfigurationError
from queuety_async.runtime import Database
from queuety_async.storage.jobs import JobStatus
from queuety_async.storage.protocol import Mutex, Transaction
from queuety_async.storage.records import WorkflowRow, among
from queuety_async.transitions.commit import commit, commit_fully
from queuety_async.transitions.deleting import end_for_deletion, forget_ended
from queuety_async.transitions.handled import handled_failures
from queuety_async.transitions.revival import rejoin_workflows, revive
from queuety_async.transitions.unit import UnitOfWork

type OnProgress = Callable[[int, int], object]  # given the jobs that are done, and all

CANCELLABLE = (JobStatus.PENDING, JobStatus.PROCESSING)
DELETABLE = (JobStatus.PENDING, JobStatus.COMPLETED, JobStatus.BURIED, JobStatus.CANCELLED)

_BATCH = 1000


async def retry_buried(database: Database, wanted: Filter, tell: OnProgress | None) -> RetryCount:
    async def work(unit: UnitOfWork, batch: Collection[int]) -> tuple[set[int], set[int]]:
        ids = {job.id for job in await unit.tx.summaries(batch) if job.status == JobStatus.BURIED}
        handled = await handled_failures(unit, ids)
        await revive(unit, ids - handled)
        await rejoin_workflows(unit)
        return ids, {id for id, was in unit.revived.items() if was == JobStatus.BURIED}

    buried, retried = set[int](), set[int]()
    for batch in _batches((await _ids(database, wanted, [JobStatus.BURIED]))[::-1], tell):
        # A child that came back with its workflow may have failed again before it is reached.
        rest = [id for id in batch if id not in retried]
        found, revived = await commit_fully(database, partial(work, batch=rest), Mutex.OPERATOR)
        buried |= found
        retried |= revived
    count = RetryCount(len(retried))
    count.skipped = len(buried - retried)
    return count


async def cancel_all(database: Database, wanted: Filter, tell: OnProgress | None) -> int:
    async def work(unit: UnitOfWork, batch: Sequence[int]) -> tuple[int, list[int]]:
        jobs = await unit.load(batch, skip_locked=True)
        for job in jobs.values():
            if wanted.query.status in (None, job.status):
                unit.cancel(job)
        # The rest have ended, perhaps with a job of an earlier batch, or a worker has them locked.
        statuses = await unit.statuses(batch)
        locked = [id for id in statuses.keys() - jobs.keys() if statuses[id] in CANCELLABLE]
        return sum(status == JobStatus.CANCELLED for status in statuses.values()), locked

    _refuse_if_empty(wanted, "cancel_all")
    ids, cancelled = await _workflows_first(database, await _ids(database, wanted, CANCELLABLE)), 0
    for batch in _batches(ids, tell):
        while batch:
            count, batch = await commit_fully(database, partial(work, batch=batch))
            cancelled += count
            await asyncio.sleep(0.005 if batch else 0)
    return cancelled


async def delete_all(database: Database, wanted: Filter, tell: OnProgress | None) -> int:
    _refuse_if_empty(wanted, "delete_all")
    ids, deleted = await _workflows_first(database, await _ids(database, wanted, DELETABLE)), 0
    for batch in _batches(ids, tell):
        end = partial(end_for_deletion, ids=batch, status=wanted.query.status)
        forget = partial(forget_ended, ids=await commit_fully(database, end, Mutex.OPERATOR))
        deleted += (await commit(database, forget, Mutex.OPERATOR))[0]
    return deleted


def _refuse_if_empty(wanted: Filter, call: str) -> None:
    if wanted.is_empty:
        raise ConfigurationError(f"{call} needs a filter, such as queue= or status=")


async def _ids(
    database: Database, wanted: Filter, statuses: Collection[JobStatus]
) -> Sequence[int]:
    """Return them newest first, so that no job of an order key is given a turn on the way."""
    ids = array("q")
    if wanted.query.status is None and len(statuses) < len(DELETABLE):
        parts = [part for status in statuses if (part := wanted.of_status(status))]
    else:
        parts = [wanted] * (wanted.query.status in (None, *statuses))
    for part in parts:
        part, there_are = await resolved(database, part)
        if there_are:
            async for jobs in Scan(database, part).jobs(5 * _BATCH, 1):
                ids.extend(job.id for job in jobs if job.status in statuses)
    return array("q", sorted({*ids}, reverse=True)) if parts[1:] else ids


async def _workflows_first(database: Database, ids: Sequence[int]) -> Sequence[int]:
    """Or a workflow would wake to the end of its child, and act on it."""

    async def workflows(tx: Transaction, some: Collection[int]) -> list[int]:
        return [flow.id for flow in await tx.find(WorkflowRow, among("id", some))]

    flows: set[int] = set()
    for some in batched(ids, 10 * _BATCH, strict=False):
        flows.update(await database.read(partial(workflows, some=some)))
    return array("q", [*sorted(flows), *(id for id in ids if id not in flows)]) if flows else ids


def _batches(ids: Sequence[int], tell: OnProgress | None) -> Iterator[Sequence[int]]:
    for start in range(0, len(ids), _BATCH):
        yield list(ids[start : start + _BATCH])
        if tell is not None:
            tell(min(start + _BATCH, len(ids)), len(ids))
