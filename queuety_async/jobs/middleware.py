"""The base class of middleware."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any

from queuety_async import values
from queuety_async.errors import InvalidJob
from queuety_async.jobs.outcome import Outcome
from queuety_async.limits.demands import Demand

if TYPE_CHECKING:
    from queuety_async.dispatch.pending import PendingJob
    from queuety_async.jobs.running import RunningJob

CallNext = Callable[["RunningJob"], Awaitable[Any]]


class Middleware:
    """Wraps each attempt. The first in a list is the outermost."""

    attempt_timeout: float | None = None

    async def handle(self, job: "RunningJob", call_next: CallNext) -> object:
        """Await `call_next(job)` to go on. Returning without it completes the job."""
        return await call_next(job)

    def finished(self, job: "RunningJob", outcome: Outcome) -> object:
        """Called once for each attempt, when it has ended. It may be an `async def`."""
        return None

    def dispatching(self, pending: "PendingJob[Any]") -> object:
        """On an app's middleware: called before a job is stored, to add meta.

        If it returns a context manager, that is entered now and left once the job is stored.
        """
        return None

    def demands(self, handler: str) -> Iterable[Demand]:
        """The limits that the job must pass before an attempt starts."""
        return ()


def checked_middleware(what: str, layers: object) -> tuple[Middleware, ...]:
    if not isinstance(layers, list | tuple):
        raise InvalidJob(f"{what} must be a list of Middleware, not {values.brief(layers)}")
    for layer in layers:
        if not isinstance(layer, Middleware):
            raise InvalidJob(f"{what} must hold instances of Middleware, not {values.brief(layer)}")
        if not inspect.iscoroutinefunction(layer.handle):
            raise InvalidJob(f"{type(layer).__name__}.handle must be an `async def`")
        if inspect.iscoroutinefunction(layer.dispatching):
            raise InvalidJob(f"{type(layer).__name__}.dispatching must be a plain `def`")
    return tuple(layers)
