"""Running a task as a job, with Django's signals."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from asgiref.sync import sync_to_async
from django.tasks import TaskContext, TaskResultStatus, signals
from django.utils import timezone
from django.utils.json import normalize_json
from django.utils.module_loading import import_string

from queuety_async.definitions.calling import call_here, in_thread
from queuety_async.integrations.django.declared import as_enqueued, read_result
from queuety_async.integrations.django.results import WORKER, moment, new_result
from queuety_async.jobs.middleware import CallNext, Middleware
from queuety_async.jobs.running import RunningJob, current_job

# Async tasks' signals have threads of their own, or each would wait behind other jobs' queries.
_signalling = sync_to_async(
    call_here, thread_sensitive=False, executor=ThreadPoolExecutor(4, "queuety-signals")
)


@dataclass(frozen=True)
class _TaskHandler:
    path: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _imported, (type(self), self.path)

    def failed(self, payload: dict[str, Any], exception: BaseException) -> None:
        """It hears of timeouts and crashes too. Django's receiver logs the error being handled."""
        try:
            raise exception
        except BaseException:
            _send(signals.task_finished, read_result(current_job().id))


class PlainTask(_TaskHandler):
    def handle(self, payload: dict[str, Any]) -> Any:
        result, arguments = _start()
        return normalize_json(result.task.func(*arguments, **result.kwargs))

    def middleware(self) -> list[Middleware]:
        return _AFTER_THE_THREAD


class AsyncTask(_TaskHandler):
    async def handle(self, payload: dict[str, Any]) -> Any:
        result, arguments = await _signalling(_start)
        value = normalize_json(await result.task.func(*arguments, **result.kwargs))
        await _signalling(_succeed, value)
        return value


class _Success(Middleware):
    """A thread that has timed out runs on to its end, so it cannot tell that it has succeeded."""

    async def handle(self, job: RunningJob, call_next: CallNext) -> None:
        await in_thread(job, _succeed, await call_next(job))


_AFTER_THE_THREAD: list[Middleware] = [_Success()]


def _start() -> tuple[Any, list[Any]]:
    _send(signals.task_started, result := _running())
    context: list[Any] = [TaskContext(task_result=result)] if result.task.takes_context else []
    return result, [*context, *result.args]


def _succeed(value: object) -> None:
    result = _running()
    ended = {"status": TaskResultStatus.SUCCESSFUL, "finished_at": timezone.now()}
    for name, field in (ended | {"_return_value": value}).items():
        object.__setattr__(result, name, field)
    _send(signals.task_finished, result)


def _running() -> Any:
    """Only a retry has to read the database, for its earlier errors."""
    if (job := current_job()).attempt > 1:
        return read_result(job.id)
    started_at = moment(job.row.due_at + job.row.waited)
    return new_result(
        as_enqueued(job.handler, job.payload),
        job.id,
        job.payload,
        status=TaskResultStatus.RUNNING,
        enqueued_at=moment(job.row.created_at),
        started_at=started_at,
        last_attempted_at=started_at,
        worker_ids=[WORKER],
    )


def _send(signal: Any, result: Any) -> None:
    signal.send(type(result.task.get_backend()), task_result=result)


def _imported(kind: type[_TaskHandler], path: str) -> _TaskHandler:
    """For a child process. The path is that of a task that its worker has."""
    import_string(path)
    return kind(path)
