"""Changing jobs and queues from outside."""

import asyncio
from contextlib import suppress
from functools import partial

from queuety_async import settings, values
from queuety_async.admin.looking import checked_id, standing_of
from queuety_async.errors import ConfigurationError, InvalidState
from queuety_async.jobs import codec
from queuety_async.ledger import purging
from queuety_async.ledger.ledger import DELETED, Ledger
from queuety_async.ledger.recovery import recover_lost, recover_orphans
from queuety_async.ledger.revival import REVIVABLE, ChildStillStopping, revive
from queuety_async.ledger.settle import settle, settle_fully
from queuety_async.ledger.steps import deliver_signal
from queuety_async.runtime import Database, Runtime
from queuety_async.storage.jobs import JobStatus, Stage, Standing
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Pause, among

_BATCH = 1000
_WAIT_FOR_STOP = 5


async def retry(database: Database, job_id: int) -> None:
    async def work(ledger: Ledger) -> None:
        job = (await ledger.load([job_id])).get(job_id)
        if job is not None and job.status == JobStatus.PENDING:
            if job.stage == Stage.SCHEDULED:
                ledger.requeue(job, Stage.SCHEDULED, min(job.due_at, ledger.now))
        elif job is not None or not await revive(ledger, [job_id]):
            raise _wrong_state(await standing_of(ledger.tx, job_id), "retried")

    stopping, waited_for = job_id, set()
    while True:
        await _let_it_stop(database, stopping)
        waited_for.add(stopping)
        try:
            return await settle_fully(database, work)
        except ChildStillStopping as error:
            if (stopping := error.job_id) in waited_for:
                raise


async def retry_buried(database: Database, queue: str | None) -> int:
    async def buried(tx: Transaction) -> list[Standing]:
        return await tx.history(after_id, _BATCH, JobStatus.BURIED.value)

    retried = after_id = 0
    while batch := await database.read(buried):
        ids = [job.id for job in batch if queue in (None, job.queue)]
        retried += await settle_fully(database, partial(revive, ids=ids))
        after_id = batch[-1].id
    return retried


async def cancel(database: Database, job_id: int) -> None:
    async def work(ledger: Ledger) -> None:
        job = (await ledger.load([checked_id(job_id)])).get(job_id)
        if job is None or job.status not in (JobStatus.PENDING, JobStatus.PROCESSING):
            raise _wrong_state(await standing_of(ledger.tx, job_id), "cancelled")
        ledger.cancel(job)

    await settle_fully(database, work)


async def delete(database: Database, job_id: int) -> None:
    async def end_it(ledger: Ledger) -> None:
        job = (await ledger.load([job_id])).get(job_id)
        standing = await standing_of(ledger.tx, job_id)
        if job is not None and job.status != JobStatus.PENDING:
            raise _wrong_state(standing, "deleted")
        if job is not None:
            ledger.cancel(job, "it was deleted")
        completed = standing.status == JobStatus.COMPLETED
        ledger.ended_parents[job_id] = JobStatus.COMPLETED if completed else DELETED

    async def forget_it(ledger: Ledger) -> None:
        standing = await standing_of(ledger.tx, job_id)
        if standing.finished_at is None:
            raise InvalidState(f"job {job_id} was retried while it was being deleted")
        await purging.forget(ledger, [standing])

    await _let_it_stop(database, job_id)
    await settle_fully(database, end_it)
    await settle(database, forget_it)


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
    lost = await settle_fully(database, recover_lost)
    return lost + await settle_fully(database, recover_orphans)


async def recount(database: Database) -> None:
    corrections = await database.read(lambda tx: tx.miscounts())
    await database.write(lambda tx: tx.put(corrections))


async def purge(runtime: Runtime, database: Database, days: float | None) -> int:
    if days is None:
        return await purging.purge(database, runtime.settings.retention_days)
    return await purging.purge(database, settings.days("older_than_days", days, ConfigurationError))


async def signal(
    runtime: Runtime, database: Database, workflow_id: int, name: str, payload: object
) -> None:
    name = values.name("a signal's name", name)
    encoded = codec.encode_value(
        "the signal's payload", payload, runtime.settings.max_payload_bytes
    )

    async def work(ledger: Ledger) -> None:
        standing = await standing_of(ledger.tx, workflow_id)
        if (code := runtime.registry.find(standing.handler)) and not code.is_workflow:
            raise InvalidState(f"job {workflow_id} is not a workflow, so it takes no signals")
        if standing.status in (JobStatus.COMPLETED, JobStatus.CANCELLED):
            raise _wrong_state(standing, "signalled")
        await deliver_signal(ledger, workflow_id, name, encoded)

    await settle(database, work)


async def _let_it_stop(database: Database, job_id: int) -> None:
    """A job that was cancelled a moment ago may still be unwinding in its worker."""
    standing = await database.read(lambda tx: standing_of(tx, job_id))
    if standing.finished_at is None and standing.status in (*REVIVABLE, JobStatus.COMPLETED):
        with suppress(TimeoutError):
            await asyncio.wait_for(database.endings.wait(job_id), _WAIT_FOR_STOP)


def _wrong_state(job: Standing, action: str) -> InvalidState:
    unfinished = (JobStatus.PENDING, JobStatus.PROCESSING)
    stopping = job.finished_at is None and job.status not in unfinished
    state = f"{job.status}, but its handler has not stopped yet" if stopping else job.status
    advice = ": cancel it first" if job.status == JobStatus.PROCESSING else ""
    return InvalidState(f"job {job.id} is {state}, so it cannot be {action}{advice}")
