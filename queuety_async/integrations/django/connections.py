"""Keeping Django's connections few and healthy: a thread closes its own once no job uses them."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from asgiref.sync import SyncToAsync, ThreadSensitiveContext, sync_to_async
from django.db import connections

from queuety_async.jobs.middleware import CallNext, Middleware
from queuety_async.jobs.running import RunningJob
from queuety_async.runtime.context import CURRENT_JOB

THREADS = 10
_SHARED_THREADS = 10

_lent: dict[str, Any] = {}  # the connections of a test that is inside a transaction
_ever_lent: WeakSet[Any] = WeakSet()
_one_at_a_time = threading.Lock()
_steps_and_hooks = threading.BoundedSemaphore(THREADS)
_has_permit = ContextVar("has_permit", default=False)  # so a job that it runs inline need not wait


@contextmanager
def in_a_thread() -> Iterator[None]:
    """Round every plain function. A worker bounds handlers itself, but not steps or hooks."""
    job = CURRENT_JOB.get()
    is_bounded = job is None or (getattr(job, "is_claimed", False) and not job.in_step)
    permit = _one_at_a_time if _lent else nullcontext() if is_bounded else _steps_and_hooks
    with nullcontext() if _has_permit.get() else permit, _has_permit.set(True):
        _borrow()
        try:
            yield
        finally:
            tidy(is_in_use=False)


class SharedThreads(Middleware):
    """Async jobs reach the ORM through a thread. One each would mean a connection each."""

    def __init__(self) -> None:
        self._jobs = Counter({ThreadSensitiveContext(): 0 for _ in range(_SHARED_THREADS)})

    async def handle(self, job: RunningJob, call_next: CallNext) -> None:
        definition = job.runtime.registry.find(job.handler)
        is_in_child = definition and definition.fixed.executor and job.runtime.starts_children
        if definition is None or definition.threaded or is_in_child:
            await call_next(job)
            return
        threads = [*self._jobs][: 1 if _lent else None]
        self._jobs[thread := min(threads, key=self._jobs.__getitem__)] += 1
        SyncToAsync.thread_sensitive_context.set(thread)
        try:
            if _lent:
                await sync_to_async(_borrow)()
            await call_next(job)
        finally:
            self._jobs[thread] -= 1
            # The job has ended, and must not time out behind another's query on the same thread.
            if executor := SyncToAsync.context_to_thread_executor.get(thread):
                executor.submit(lambda: tidy(is_in_use=self._jobs[thread] > 0))


@contextmanager
def lending_connections() -> Iterator[None]:
    """Let jobs see what a `TestCase` has written, which it never commits."""
    with ExitStack() as undo:
        undo.callback(_lent.clear)
        for connection in connections.all(initialized_only=True):
            if connection.in_atomic_block:
                connection.inc_thread_sharing()
                undo.callback(connection.dec_thread_sharing)
                _lent[connection.alias] = connection
                _ever_lent.add(connection)
        yield


def tidy(*, is_in_use: bool) -> None:
    """Close the thread's connections; while other jobs use them, only the broken ones."""
    for connection in connections.all(initialized_only=True):
        if connection in _ever_lent:
            if not is_in_use:
                del connections[connection.alias]
        elif not is_in_use or _is_broken(connection):
            connection.close()
            del connections[connection.alias]  # a job may have left it in any state


def _borrow() -> None:
    for alias, connection in _lent.items():
        connections[alias] = connection


def _is_broken(connection: Any) -> bool:
    has_failed = connection.errors_occurred and connection.connection is not None
    return has_failed and not connection.is_usable()
