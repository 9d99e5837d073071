"""Calling a buried job's `failed()`, or its chain's `catch`."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from queuety_async import codec
from queuety_async.admin.looking import get_job
from queuety_async.admin.records import JobRecord
from queuety_async.codec import UnknownField
from queuety_async.errors import (
    InvalidJob,
    JobFailed,
    JobNotFound,
    JobTimeout,
    StorageUnavailable,
    WorkerLost,
)
from queuety_async.jobs.calling import call
from queuety_async.jobs.cancellation import HandlerScope
from queuety_async.jobs.catalog import FAILURE_HANDLERS
from queuety_async.jobs.context import CURRENT_JOB
from queuety_async.jobs.control import Unfit
from queuety_async.jobs.running import RunningJob
from queuety_async.ledger.ledger import NoticeKind
from queuety_async.runtime import Database, Runtime
from queuety_async.storage.jobs import ClaimedJob
from queuety_async.storage.records import Notice
from queuety_async.worker.service import log

_MAX_TRIES = 3  # a hook may be what kills its workers


class _BuriedJob(RunningJob):
    """What `current_job()` gives in a hook."""

    committed = True  # there is no completion left for a transaction to record

    def __init__(self, runtime: Runtime, job: JobRecord, state: Any) -> None:
        self.runtime = runtime
        self.state = state
        self._max_attempts = job.max_attempts
        self.row = ClaimedJob(
            id=job.id,
            handler=job.handler,
            queue=job.queue,
            priority=job.priority,
            payload=codec.encode(job.payload).decode(),
            attempts=job.attempts,
            due_at=job.available_at.timestamp(),
            meta=codec.encode(job.meta).decode() if job.meta else None,
        )

    @property
    def max_attempts(self) -> int:
        return self._max_attempts


async def run_hook(
    runtime: Runtime, database: Database, state: Any, notice: Notice, cause: BaseException | None
) -> None:
    """`cause` is the exception that buried the job, if this process still has it."""
    if notice.tries > _MAX_TRIES:
        raise WorkerLost(f"{_MAX_TRIES} workers have stopped while they ran it")
    if (job := await _find(runtime, database, notice.job_id)) is None:
        return
    error = _stand_in(job) if cause is None else cause
    CURRENT_JOB.set(buried := _BuriedJob(runtime, job, state))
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


async def _find(runtime: Runtime, database: Database, job_id: int) -> JobRecord | None:
    while True:
        try:
            return await get_job(runtime, database, job_id)
        except JobNotFound:
            return None
        except StorageUnavailable:
            await asyncio.sleep(0.5)


def _stand_in(job: JobRecord) -> BaseException:
    """For an exception that was raised in another process, or in none."""
    last = job.errors[-1] if job.errors else None
    for kind in (WorkerLost, JobTimeout, InvalidJob):
        if last is not None and last.type == kind.__name__:
            return kind(last.message)
    return JobFailed(job.id, "buried", f"{last.type}: {last.message}" if last else None, last)


def _arity(handle: Callable[..., object]) -> int:
    parameters = inspect.signature(handle).parameters.values()
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return 2
    return sum(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)
