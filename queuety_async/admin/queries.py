"""Reading jobs."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from queuety_async import codec, values
from queuety_async.admin.records import Dependencies, JobRecord, Progress
from queuety_async.definitions.options import Priority, read_options_leniently
from queuety_async.dispatch.pending import MAX_JOB_ID, checked_meta
from queuety_async.errors import (
    AttemptError,
    ConfigurationError,
    JobFailed,
    JobNotFound,
    ResultTimeout,
    ResultUnavailable,
)
from queuety_async.inserts.parts import show_parts
from queuety_async.runtime import Database, Runtime
from queuety_async.storage.jobs import JobQuery, JobStatus, JobSummary, StoredJob
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Failure, FanOutProgress, Link, ProgressReport, among
from queuety_async.transitions.dependencies import UNBROKEN
from queuety_async.transitions.failures import attempt_error, last_failures
from queuety_async.values import Duration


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


def checked_query(
    status: str | None,
    queue: str | None,
    handler: str | None,
    meta: Mapping[str, values.Key] | None,
    parent: int | None,
    limit: int,
    before: int | None,
    cut_at: int | None,
) -> JobQuery:
    def name(what: str, value: str | None) -> str | None:
        return None if value is None else values.name(what, value, ConfigurationError)

    def bound(what: str, value: int | None) -> int | None:
        if value is not None and (isinstance(value, bool) or not isinstance(value, int)):
            raise ConfigurationError(f"{what} must be a job's id, not {values.brief(value)}")
        return None if value is None else min(max(value, 0), MAX_JOB_ID)

    if meta is not None and not isinstance(meta, Mapping):
        raise ConfigurationError(f"meta must be a dict of labels, not {values.brief(meta)}")
    wanted = None if status is None else str(status).strip().lower()
    if wanted is not None and wanted not in list(JobStatus):
        hint = values.suggestion(wanted, map(str, JobStatus))
        raise ConfigurationError(f"there is no status {values.brief(status)}; {hint}")
    return JobQuery(
        limit=values.count("limit", limit, ConfigurationError),
        status=wanted,
        queue=name("queue", queue),
        handler=name("handler", handler),
        meta=codec.encode(checked_meta(dict(meta))).decode() if meta else None,
        parent_id=bound("parent", parent),
        before=bound("before", before),
        # One more character is read, to tell what was cut from what just fits.
        cut_at=None if cut_at is None else values.count("cut_at", cut_at, ConfigurationError) + 1,
    )


async def find_jobs(runtime: Runtime, database: Database, query: JobQuery) -> list[JobRecord]:
    async def read(tx: Transaction) -> tuple[list[StoredJob], list[Failure], list[ProgressReport]]:
        jobs = await tx.jobs(await _narrowed(tx, query))
        await show_parts(tx, jobs)
        ids = among("job_id", [job.id for job in jobs])
        reports = [*await tx.find(FanOutProgress, ids), *await tx.find(ProgressReport, ids)]
        return jobs, await tx.find(Failure, ids), reports

    jobs, failures, reports = await database.read(read)
    errors = defaultdict(list)
    for failure in sorted(failures, key=lambda failure: (failure.at, failure.attempt)):
        errors[failure.job_id].append(attempt_error(failure))
    progress = {
        r.job_id: Progress(_whole(r.done), r.total and _whole(r.total), r.message) for r in reports
    }
    return [
        _record(runtime, job, errors[job.id], progress.get(job.id), query.cut_at) for job in jobs
    ]


async def get_job(runtime: Runtime, database: Database, job_id: int) -> JobRecord:
    for record in await find_jobs(runtime, database, JobQuery(1, ids=[checked_id(job_id)])):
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
        return Dependencies(unmet, sorted(link.job_id for link in needed_by))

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


async def _narrowed(tx: Transaction, query: JobQuery) -> JobQuery:
    """With a limit of no more jobs than there are, the search ends at the last of them."""
    if query.ids is not None or not (query.status or query.queue or query.handler):
        return query
    statuses = [query.status] if query.status else list(JobStatus)
    there_are = sum(
        getattr(tally, status, 0)
        for tally in await tx.counts()
        if query.queue in (None, tally.queue) and query.handler in (None, tally.handler)
        for status in statuses
    )
    return replace(query, limit=max(min(query.limit, there_are), 0))


def _record(
    runtime: Runtime,
    job: StoredJob,
    errors: Sequence[AttemptError],
    progress: Progress | None,
    read_up_to: int | None,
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
    if definition is not None and definition.tries is not None and not errors:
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
        progress=progress,
        meta=meta if isinstance(meta, dict) else {},
        parent_id=job.parent_id,
        errors=list(errors),
        note=job.note,
    )


def _plain(stored: str | None) -> Any:
    """A row that was damaged by hand can still be looked at."""
    try:
        return None if stored is None else codec.decode(stored)
    except codec.MISFITS:
        return stored


def _whole(number: float) -> float:
    return int(number) if float(number).is_integer() else number
