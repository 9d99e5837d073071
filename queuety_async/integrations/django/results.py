"""A job's row as a `TaskResult`."""

import builtins
import re
from datetime import datetime
from typing import Any

from django.conf import settings
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.base import TaskError
from django.utils import timezone

from queuety_async import codec, errors, values
from queuety_async.storage.jobs import JobStatus, StoredJob
from queuety_async.storage.records import Failure

# Django counts attempts by their workers' ids, which the queue does not keep.
WORKER = "queuety-async"

_STATUSES = {
    JobStatus.PENDING.value: TaskResultStatus.READY,
    JobStatus.PROCESSING.value: TaskResultStatus.RUNNING,
    JobStatus.COMPLETED.value: TaskResultStatus.SUCCESSFUL,
}


def new_result(
    task: Task[..., Any], job_id: int, payload: Any, **fields: Any
) -> TaskResult[..., Any]:
    unknown: dict[str, Any] = dict.fromkeys(("started_at", "finished_at", "last_attempted_at"))
    ready: dict[str, Any] = {"status": TaskResultStatus.READY, "errors": [], "worker_ids": []}
    return TaskResult(
        task=task,
        id=str(job_id),
        args=payload.get("args", []),
        kwargs=payload.get("kwargs", {}),
        backend=task.backend,
        **(unknown | ready | fields),
    )


def stored_result(
    task: Task[..., Any], job: StoredJob, payload: Any, failures: list[Failure]
) -> TaskResult[..., Any]:
    failures.sort(key=lambda failure: failure.at)
    first_start = job.started_at and min([job.started_at, *(f.at for f in failures)])
    result = new_result(
        task,
        job.id,
        payload,
        status=_STATUSES.get(job.status, TaskResultStatus.FAILED),
        enqueued_at=moment(job.created_at),
        started_at=moment(first_start),
        last_attempted_at=moment(job.started_at),
        finished_at=moment(job.finished_at),
        errors=[_task_error(failure) for failure in failures],
        worker_ids=[WORKER] * job.attempts,
    )
    object.__setattr__(result, "_return_value", job.result and codec.decode(job.result))
    return result


def moment(instant: float | None) -> datetime | None:
    if instant is None:
        return None
    return (
        values.instant(instant) if settings.USE_TZ else timezone.make_naive(values.instant(instant))
    )


def _task_error(failure: Failure) -> TaskError:
    """Only the traceback has the module of the error's class, unless that is built in."""
    named = re.findall(
        rf"^[ |]*([\w.<>]+\.{re.escape(failure.type)})(?::|$)", failure.traceback, re.M
    )
    module = errors if hasattr(errors, failure.type) else builtins
    return TaskError(
        exception_class_path=named[-1] if named else f"{module.__name__}.{failure.type}",
        traceback=failure.traceback or f"{failure.type}: {failure.message}",
    )
