"""Changing jobs and queues from outside."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from queuety_async import codec, settings, values
from queuety_async.admin.queries import checked_id, summary_of
from queuety_async.admin.workflows import is_workflow
from queuety_async.errors import ConfigurationError, InvalidState
from queuety_async.inserts.shared_commit import patiently
from queuety_async.runtime import Database, Runtime
from queuety_async.storage.jobs import JobStatus, JobSummary
from queuety_async.storage.protocol import Mutex, Transaction
from queuety_async.storage.records import Pause, among
from queuety_async.transitions import purging, waking
from queuety_async.transitions.cancelling import cancel_gracefully
from queuety_async.transitions.commit import commit, commit_fully
from queuety_async.transitions.deleting import end_for_deletion, forget_ended
from queuety_async.transitions.handled import what_will_not_follow
from queuety_async.transitions.ordering import cancel_if_blocking
from queuety_async.transitions.recovery import recover_expired, recover_orphans
from queuety_async.transitions.revival import (
    REVIVABLE,
    ChildStillStopping,
    rejoin_workflows,
    revive,
    revive_from,
)
from queuety_async.transitions.unit import UnitOfWork

_WAIT_FOR_STOP = 5
_ADVICE = {
    ("pending", "retried"): ": to end its delay, backoff or sleep, use run_now",
    ("processing", "retried"): ": cancel it first",
    ("processing", "deleted"): ": cancel it first",
    ("buried", "run now"): ": retry it",
    ("cancelled", "run now"): ": retry it",
}

log = logging.getLogger("queuety_async.jobs")


async def retry(database: Database, job_id: int, from_step: int | None) -> str | None:
    if from_step is not None:
        values.count("from_step", from_step, ConfigurationError)

    async def work(unit: UnitOfWork) -> str | None:
        job = await summary_of(unit.tx, job_id)
        allowed = REVIVABLE if from_step is None else (*REVIVABLE, JobStatus.COMPLETED)
        if job.finished_at is None or job.status not in allowed:
            raise _wrong_state(job, "retried")
        await (revive(unit, [job_id]) if from_step is None else revive_from(unit, job, from_step))
        if job_id not in unit.revived:
            raise InvalidState(
                f"workflow {job_id} cannot resume while another job has the turn of its order key, "
                f"{job.order_key!r}: retry it when that key has no jobs"
            )
        await rejoin_workflows(unit)
        return await what_will_not_follow(unit, job_id)

    stopping, waited_for = job_id, set()
    while True:
        await _let_it_stop(database, stopping)
        waited_for.add(stopping)
        try:
            if warning := await commit_fully(database, work, Mutex.OPERATOR):
                log.warning("%s", warning)
            return warning
        except ChildStillStopping as error:
            if (stopping := error.job_id) in waited_for:
                raise


async def run_now(database: Database, job_id: int) -> None:
    async def work(unit: UnitOfWork) -> None:
        job = (await unit.load([checked_id(job_id)])).get(job_id)
        if job is None or job.status != JobStatus.PENDING:
            raise _wrong_state(await summary_of(unit.tx, job_id), "run now")
        await waking.run_now(unit, job)

    await commit(database, work)


async def cancel(database: Database, job_id: int) -> None:
    async def work(unit: UnitOfWork, *, has_mutex: bool) -> bool:
        job = (await unit.load([checked_id(job_id)])).get(job_id)
        if job is not None and job.status in (JobStatus.PENDING, JobStatus.PROCESSING):
            unit.cancel(job)
            return True
        summary = await summary_of(unit.tx, job_id)
        if summary.order_key is not None and not has_mutex:
            return False  # it may hold up its key, and history is changed only under the mutex
        if not await cancel_if_blocking(unit, summary):
            raise _wrong_state(summary, "cancelled")
        return True

    if not await commit_fully(database, partial(work, has_mutex=False)):
        await commit_fully(database, partial(work, has_mutex=True), Mutex.OPERATOR)


async def cancel_workflow(runtime: Runtime, database: Database, job_id: int) -> None:
    async def work(unit: UnitOfWork) -> None:
        job = (await unit.load([checked_id(job_id)])).get(job_id)
        if job is None or job.status not in (JobStatus.PENDING, JobStatus.PROCESSING):
            raise _wrong_state(await summary_of(unit.tx, job_id), "cancelled")
        if not (answer := await is_workflow(runtime, unit.tx, job_id)) and answer is not None:
            raise InvalidState(
                f"job {job_id} is not a workflow, so it cannot be cancelled gracefully"
            )
        await cancel_gracefully(unit, [job], workflows=[job_id] if answer else ())

    await commit_fully(database, work)


async def delete(database: Database, job_id: int) -> None:
    async def end_it(unit: UnitOfWork) -> None:
        if not await end_for_deletion(unit, [job_id]):
            raise _wrong_state(await summary_of(unit.tx, job_id), "deleted")

    await _let_it_stop(database, job_id)
    await commit_fully(database, end_it, Mutex.OPERATOR)
    if not (await commit(database, partial(forget_ended, ids=[job_id]), Mutex.OPERATOR))[0]:
        # This raises if another has deleted it.
        await database.read(lambda tx: summary_of(tx, job_id))
        raise InvalidState(f"job {job_id} was retried while it was being deleted")


async def pause(database: Database, queue: str) -> None:
    name = values.queue_name("queue", queue, ConfigurationError)
    await database.write(lambda tx: tx.put([Pause(name)]))


async def resume(database: Database, queue: str) -> None:
    name = values.queue_name("queue", queue, ConfigurationError)

    async def work(tx: Transaction) -> None:
        await tx.take(Pause, among("queue", [name]))
        tx.announce(name)

    await database.write(work)


async def recover(database: Database) -> int:
    lost = await commit_fully(database, recover_expired, Mutex.OPERATOR)
    lost += await commit_fully(database, recover_orphans, Mutex.OPERATOR)
    await patiently(database.meter.save)
    return lost


async def recount(database: Database) -> None:
    corrections = await database.read(lambda tx: tx.miscounts())
    await database.write(lambda tx: tx.put(corrections))


async def purge(runtime: Runtime, database: Database, days: float | None) -> int:
    if days is None:
        return await purging.purge(database, runtime.settings.retention_days)
    return await purging.purge(database, settings.days("older_than_days", days, ConfigurationError))


async def signal(
    runtime: Runtime,
    database: Database,
    workflow_id: int,
    name: str,
    payload: object,
    step: int | None,
) -> None:
    if step is not None:
        values.count("step", step, ConfigurationError)
    name = values.name("a signal's name", name)
    what, limit = "the signal's payload", runtime.settings.max_payload_bytes
    encoded, _ = codec.JSON.dump(what, "payload", payload, limit)
    codec.check_size(what, encoded, limit)

    async def work(unit: UnitOfWork, *, has_mutex: bool) -> bool:
        # A buried workflow has no row to lock, so only the mutex keeps a retry from passing us.
        if not (await unit.load([checked_id(workflow_id)]) or has_mutex):
            return False
        summary = await summary_of(unit.tx, workflow_id)
        if await is_workflow(runtime, unit.tx, workflow_id) is False:
            raise InvalidState(f"job {workflow_id} is not a workflow, so it takes no signals")
        if summary.status in (JobStatus.COMPLETED, JobStatus.CANCELLED):
            raise _wrong_state(summary, "signalled")
        await waking.deliver_signal(unit, workflow_id, name, encoded.decode(), step)
        return True

    if not (await commit(database, partial(work, has_mutex=False)))[0]:
        await commit(database, partial(work, has_mutex=True), Mutex.OPERATOR)


async def _let_it_stop(database: Database, job_id: int) -> None:
    """A job that was cancelled a moment ago may still be unwinding in its worker."""
    summary = await database.read(lambda tx: summary_of(tx, job_id))
    if summary.finished_at is None and summary.status in (*REVIVABLE, JobStatus.COMPLETED):
        with suppress(TimeoutError):
            await asyncio.wait_for(database.endings.wait(job_id), _WAIT_FOR_STOP)


def _wrong_state(job: JobSummary, action: str) -> InvalidState:
    unfinished = (JobStatus.PENDING, JobStatus.PROCESSING)
    stopping = job.finished_at is None and job.status not in unfinished
    state = f"{job.status}, but its handler has not stopped yet" if stopping else job.status
    advice = _ADVICE.get((job.status, action), "")
    return InvalidState(f"job {job.id} is {state}, so it cannot be {action}{advice}")
