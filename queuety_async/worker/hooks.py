"""Calling a buried job's `failed()`, or its chain's `catch`."""

import asyncio
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from queuety_async.admin.queries import get_job
from queuety_async.admin.records import JobRecord
from queuety_async.codec import UnknownField
from queuety_async.codec.annotations import signature
from queuety_async.definitions.calling import call
from queuety_async.definitions.cancellation import HandlerScope
from queuety_async.definitions.catalog import FAILURE_HANDLERS
from queuety_async.definitions.control import Unfit
from queuety_async.errors import (
    InvalidJob,
    JobFailed,
    JobNotFound,
    JobTimeout,
    StorageUnavailable,
    WorkerLost,
)
from queuety_async.jobs.running import RunningJob
from queuety_async.runtime import Database, Runtime
from queuety_async.runtime.context import CURRENT_JOB
from queuety_async.storage.jobs import JobQuery, StoredJob
from queuety_async.storage.records import Notice
from queuety_async.transitions.unit import NoticeKind
from queuety_async.worker.service import log

_MAX_TRIES = 3  # a hook may be what kills its workers


class _BuriedJob(RunningJob):
    """What `current_job()` gives in a hook."""

    committed = True  # there is no completion left for a transaction to record

    def __init__(self, runtime: Runtime, job: StoredJob, state: Any) -> None:
        super().__init__(runtime, replace(job.for_its_code(), options=None), state)
        self._max_attempts = job.max_attempts

    @property
    def max_attempts(self) -> int:
        return self._max_attempts


async def run_hook(
    runtime: Runtime, database: Database, state: Any, notice: Notice, cause: BaseException | None
) -> None:
    """`cause` is the exception that buried the job, if this process still has it."""
    if notice.tries > _MAX_TRIES:
        raise WorkerLost(f"{_MAX_TRIES} workers have stopped while they ran it")
    if (found := await _find(runtime, database, notice.job_id)) is None:
        return
    stored, job = found
    error = _stand_in(job) if cause is None else cause
    CURRENT_JOB.set(buried := _BuriedJob(runtime, stored, state))
    if notice.kind == NoticeKind.CATCH:
        catcher: Any = FAILURE_HANDLERS.find(notice.handler)
        handle = catcher().handle
        await _call_in_time(runtime, handle, *(job, error)[: _arity(handle)])
    elif (code := runtime.registry.find(notice.handler)) and code.has_failed_hook:
        try:
            hook = code.failed_hook(buried.row.payload)
        except UnknownField as unknown:
            raise Unfit(f"that knows {unknown.unknown}") from None
        except InvalidJob as misfit:
            fields = {"job_id": job.id, "handler": job.handler}
            news = "job %d (%s) is buried, and its failed() cannot be called, because %s"
            return log.error(news, job.id, job.handler, misfit, extra=fields)
        await _call_in_time(runtime, hook, error)


async def _call_in_time(runtime: Runtime, hook: Callable[..., object], *arguments: object) -> None:
    timeout, loop = runtime.settings.max_execution_time, asyncio.get_running_loop()
    task: Any = asyncio.current_task()
    with HandlerScope() as scope:
        timer = loop.call_later(timeout, scope.cancel, task)
        try:
            await call(hook, *arguments)
        except asyncio.CancelledError:
            if not scope.is_cancelled:
                raise
            raise JobTimeout(f"it ran past max_execution_time, {timeout:g} s") from None
        finally:
            timer.cancel()


async def _find(
    runtime: Runtime, database: Database, job_id: int
) -> tuple[StoredJob, JobRecord] | None:
    while True:
        try:
            stored = await database.read(lambda tx: tx.jobs(JobQuery(1, ids=[job_id])))
            return (stored[0], await get_job(runtime, database, job_id)) if stored else None
        except JobNotFound:
            return None
        except StorageUnavailable:
            await asyncio.sleep(0.5)


def _stand_in(job: JobRecord) -> BaseException:
    """Rebuild the exception from its record, since this process did not raise it."""
    last = job.errors[-1] if job.errors else None
    for kind in (WorkerLost, JobTimeout, InvalidJob):
        if last is not None and last.type == kind.__name__:
            return kind(last.message)
    return JobFailed(job.id, "buried", f"{last.type}: {last.message}" if last else None, last)


def _arity(handle: Callable[..., object]) -> int:
    parameters = signature(handle).parameters.values()
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return 2
    return sum(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)
