"""Reading jobs."""

import asyncio
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from queuety_async import codec, values
from queuety_async.admin.records import Dependencies, JobRecord, Progress
from queuety_async.definitions.options import Priority, read_options_leniently
from queuety_async.dispatch.pending import MAX_JOB_ID
from queuety_async.errors import (
    AttemptError,
    ConfigurationError,
    JobFailed,
    JobNotFound,
    ResultTimeout,
    ResultUnavailable,
)
from queuety_async.inserts.parts import show_parts
from queuety_async.limits.names import describe
from queuety_async.runtime import Database, Runtime
from queuety_async.storage.jobs import JobQuery, JobState, JobStatus, JobSummary, Stage, StoredJob
from queuety_async.storage.protocol import Procedure, Transaction
from queuety_async.storage.records import Failure, FanOutProgress, Link, ProgressReport, Step, among
from queuety_async.transitions.dependencies import UNBROKEN
from queuety_async.transitions.failures import attempt_error, last_failures
from queuety_async.transitions.unit import RACING
from queuety_async.values import Duration


class _Details(Struct):
    errors: list[AttemptError] = []
    progress: Progress | None = None
    waits_for: str | None = None
    first_step_at: float | None = None  # of a workflow; 0 if that is not known


def checked_id(job_id: object) -> int:
    if isinstance(job_id, bool) or not isinstance(job_id, int):
        raise ConfigurationError(f"a job's id is an int, not {values.brief(job_id)}")
    if not 0 < job_id <= MAX_JOB_ID:
        raise JobNotFound(job_id)
    return job_id


async def summary_of(tx: Transaction, job_id: int) -> JobSummary:
    for summary in await tx.summaries([checked_id(job_id)]):
        return summary
    raise JobNotFound(job_id)


async def records_of(
    runtime: Runtime, database: Database, jobs: Sequence[StoredJob], cut_at: int | None = None
) -> list[JobRecord]:
    return await _with_details(runtime, database, lambda tx: _given(jobs), cut_at)


async def _given(jobs: Sequence[StoredJob]) -> Sequence[StoredJob]:
    return [replace(job) for job in jobs]


async def _with_details(
    runtime: Runtime, database: Database, find: Procedure[Sequence[StoredJob]], cut_at: int | None
) -> list[JobRecord]:
    async def read(tx: Transaction) -> list[tuple[StoredJob, _Details]]:
        if not (jobs := await find(tx)):
            return []
        await show_parts(tx, jobs)
        details = {job.id: _Details() for job in jobs}
        ids = among("job_id", details)
        for failure in sorted(await tx.find(Failure, ids), key=lambda f: (f.at, f.attempt)):
            details[failure.job_id].errors.append(attempt_error(failure))
        for r in [*await tx.find(FanOutProgress, ids), *await tx.find(ProgressReport, ids)]:
            total = r.total and _whole(r.total)
            details[r.job_id].progress = Progress(_whole(r.done), total, r.message)
        if pending := [job.id for job in jobs if job.status == JobStatus.PENDING]:
            for state in await tx.find(JobState, among("id", pending)):
                details[state.id].waits_for = _waits_for(state)
        if ended := [job.id for job in jobs if job.finished_at and job.started_at]:
            firsts = among("workflow_id", ended), among("number", [0]), among("slot", [0])
            for step in await tx.find(Step, *firsts):
                details[step.workflow_id].first_step_at = step.began_at or 0
        return [(job, details[job.id]) for job in jobs]

    return [_record(runtime, job, details, cut_at) for job, details in await database.read(read)]


async def get_job(runtime: Runtime, database: Database, job_id: int) -> JobRecord:
    query = JobQuery(1, ids=[checked_id(job_id)])
    for record in await _with_details(runtime, database, lambda tx: tx.jobs(query), None):
        return record
    raise JobNotFound(job_id)


async def dependencies(database: Database, job_id: int) -> Dependencies:
    async def read(tx: Transaction) -> Dependencies:
        await summary_of(tx, job_id)
        needs = await tx.find(Link, among("job_id", [job_id]), limit=100)
        needed_by = await tx.find(Link, among("needs_id", [job_id]), UNBROKEN, limit=100)
        # A link outlives its parent's completion until the dependant falls due.
        parents = await tx.summaries([link.needs_id for link in needs])
        unmet = sorted(job.id for job in parents if job.status != JobStatus.COMPLETED)
        broken = await tx.find(Link, among("needs_id", [job_id]), among("broken", [1]), limit=100)
        dependants, cancelled = (
            sorted(link.job_id for link in each) for each in (needed_by, broken)
        )
        return Dependencies(unmet, dependants, cancelled)

    return await database.read(read)


async def result(
    runtime: Runtime, database: Database, job_id: int, timeout: Duration | None
) -> Any:
    seconds = None if timeout is None else values.seconds("timeout", timeout, ConfigurationError)
    try:
        async with asyncio.timeout(seconds):
            job = await database.endings.wait(checked_id(job_id))
    except TimeoutError:
        # However short the timeout, a job that has finished gives its result.
        found = await database.read(lambda tx: tx.jobs(JobQuery(1, ids=[job_id])))
        job = found[0] if found else None
        if job is not None and job.finished_at is None and job.status != JobStatus.CANCELLED:
            raise ResultTimeout(f"job {job_id} is still {job.status} after {seconds:g} s") from None
    if job is None:
        raise JobNotFound(job_id)
    if job.status != JobStatus.COMPLETED:
        last = (await database.read(lambda tx: last_failures(tx, [job_id]))).get(job_id)
        raise JobFailed(job.id, job.status, job.note, attempt_error(last) if last else None)
    return runtime.registry.results(job.handler).load(job.id, job.result, job.note)


def _waits_for(job: JobState) -> str:
    if job.stage == Stage.PARKED:
        return describe(job.gate or "")
    if job.stage == Stage.WAITING:
        return "other jobs" if job.blockers or job.need == RACING else "a signal"
    return {
        Stage.SCHEDULED.value: "its due time",
        Stage.ORDERED.value: f"the earlier jobs of its order key {job.order_key!r}",
        Stage.UNSERVED.value: "a worker whose code fits it",
    }.get(job.stage, "a worker")


def _ran_for(job: StoredJob, details: _Details) -> float | None:
    if job.started_at is None or job.finished_at is None:
        return None
    if details.first_step_at is not None:
        return job.finished_at - (details.first_step_at or job.created_at)
    if job.status == JobStatus.CANCELLED and job.due_at > job.started_at:  # it was waiting again
        ends = [error.at.timestamp() - job.started_at for error in details.errors[-1:]]
        return ends[0] if ends and ends[0] >= 0 else None
    return job.finished_at - job.started_at


def _record(
    runtime: Runtime, job: StoredJob, details: _Details, read_up_to: int | None
) -> JobRecord:
    def if_cut(stored: str | None) -> str | None:
        if stored is None or read_up_to is None or len(stored) < read_up_to:
            return None
        return stored[: read_up_to - 1]

    definition, results = runtime.registry.find(job.handler), runtime.registry.results(job.handler)
    try:
        result = if_cut(job.result) or results.load(job.id, job.result, None)
    except ResultUnavailable:
        result = _plain(job.result)
    max_attempts = job.max_attempts  # what its producer knew, until an attempt fails
    if definition is not None and definition.tries is not None and not details.errors:
        max_attempts = definition.tries.given(read_options_leniently(job.options).max_attempts)
    meta = _plain(job.meta)
    return JobRecord(
        id=job.id,
        handler=job.handler,
        queue=job.queue,
        payload=if_cut(job.payload) or _plain(job.payload),
        priority=Priority(min(max(job.priority, 0), 3)),
        status=JobStatus(job.status),
        attempts=job.attempts,
        max_attempts=max_attempts,
        created_at=values.instant(job.created_at),
        available_at=values.instant(job.due_at),
        started_at=None if job.started_at is None else values.instant(job.started_at),
        finished_at=None if job.finished_at is None else values.instant(job.finished_at),
        result=result,
        progress=details.progress,
        meta=meta if isinstance(meta, dict) else {},
        parent_id=job.parent_id,
        errors=details.errors,
        note=job.note,
        waits_for=details.waits_for,
        ran_for=_ran_for(job, details),
    )


def _plain(stored: str | None) -> Any:
    """A row that was damaged by hand can still be looked at."""
    try:
        return None if stored is None else codec.decode(stored)
    except codec.MISFITS:
        return stored


def _whole(number: float) -> float:
    return int(number) if float(number).is_integer() else number
