"""The backend for `django.tasks`. A task is a handler that has its function's dotted name."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from django import tasks
from django.apps import apps
from django.core.checks import CheckMessage, Error
from django.tasks import TaskResult, signals
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask
from django.utils import timezone
from django.utils.json import normalize_json

from queuety_async.definitions.options import Priority, from_config
from queuety_async.dispatch.pending import PendingJob
from queuety_async.errors import InvalidJob
from queuety_async.integrations.django.declared import DECLARED, read_result
from queuety_async.integrations.django.handlers import AsyncTask, PlainTask
from queuety_async.integrations.django.project import the_app
from queuety_async.integrations.django.results import new_result
from queuety_async.values import Duration, Key

APP_NAME = "queuety_async.integrations.django"


@dataclass(frozen=True, slots=True, kw_only=True)
class Task(tasks.Task):  # type: ignore[type-arg]
    """`@task` takes these as well. Each means what it does in a handler's config."""

    max_attempts: int | None = None
    backoff: str | tuple[Duration, ...] | list[Duration] | None = None
    timeout: Duration | None = None
    rate_limit: Sequence[Any] | None = None
    concurrency_group: Key | None = None
    concurrency_limit: int | None = None
    cost_units: int | None = None
    executor: str | None = None
    fair_key: Key | None = None
    order_key: Key | None = None
    on_burial: str | None = None
    expires_after: Duration | None = None

    def __hash__(self) -> int:
        return hash(self.func)

    @property
    def config(self) -> dict[str, Any]:
        """Its settings beyond Django's own, as a handler's config."""
        return {field.name: getattr(self, field.name) for field in fields(Task)[_DJANGOS:]}

    def dispatch(self, *args: Any, **kwargs: Any) -> PendingJob:
        """Like `enqueue`, but it takes every dispatch option, and gives the job's id."""
        return _pending(self, args, kwargs)


_DJANGOS = len(fields(tasks.Task))


class Backend(BaseTaskBackend):
    """The backend for `django.tasks`, to be named in `settings.TASKS`."""

    task_class = Task
    supports_defer = supports_async_task = supports_get_result = supports_priority = True

    def validate_task(self, task: Any) -> None:
        """Django calls it for each task that is defined, so this is where handlers are made."""
        super().validate_task(task)
        known = DECLARED.get(task.module_path)
        if known is None or known.func is not task.func:
            own = getattr(task, "config", {})
            kind = AsyncTask if inspect.iscoroutinefunction(task.func) else PlainTask
            try:
                from_config(task.module_path, own)
                the_app().register(task.module_path, kind(task.module_path), **own)
            except InvalidJob as error:
                raise InvalidTask(str(error)) from None
            DECLARED[task.module_path] = task

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        """Store the task, inside the transaction of the default database if one is open."""
        self.validate_task(task)
        job_id = _pending(task, args, kwargs).blocking()
        result = new_result(
            task, job_id, {"args": args, "kwargs": kwargs}, enqueued_at=timezone.now()
        )
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> TaskResult[..., Any]:
        """Return the present state of the task with this id."""
        return read_result(result_id)

    def check(self, **kwargs: Any) -> list[CheckMessage]:
        """Report an error if this package is missing from `INSTALLED_APPS`."""
        if apps.is_installed(APP_NAME):
            return []
        return [Error(f"Add {APP_NAME!r} to INSTALLED_APPS.", id="queuety.E001")]


def priority_of(number: int) -> Priority:
    if number <= 0:
        return Priority.NORMAL if number == 0 else Priority.LOW
    return Priority.HIGH if number <= 50 else Priority.URGENT


def _pending(task: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> PendingJob:
    payload = {"args": normalize_json(args), "kwargs": normalize_json(kwargs)}
    declared, names = DECLARED[task.module_path], ("priority", "queue_name", "backend")
    using = {
        name: getattr(task, name)
        for name in names
        if getattr(task, name) != getattr(declared, name)
    }
    if task.run_after is not None:
        using["run_after"] = task.run_after.isoformat()
    job = the_app().dispatch(task.module_path, payload | ({"using": using} if using else {}))
    job.on_queue(task.queue_name).with_priority(priority_of(task.priority))
    if (at := task.run_after) is not None:
        job.at(at if timezone.is_aware(at) else timezone.make_aware(at))
    return job
