"""The base class of middleware."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from queuety_async.definitions.layers import Layer
from queuety_async.definitions.outcome import Outcome
from queuety_async.dispatch.pending import PendingJob
from queuety_async.jobs.running import RunningJob
from queuety_async.limits.demands import Demand

#: Runs the next middleware, or the handler, and returns the handler's result.
CallNext = Callable[[RunningJob], Awaitable[Any]]


class Middleware(Layer):
    """Wraps each attempt. The first in a list is the outermost."""

    async def handle(self, job: RunningJob, call_next: CallNext) -> object:
        """Await `call_next(job)` to go on. Returning without it completes the job."""
        return await call_next(job)

    def finished(self, job: RunningJob, outcome: Outcome) -> object:
        """Called once for each attempt, when it has ended. It may be an `async def`."""
        return None

    def dispatching(self, pending: PendingJob[Any]) -> object:
        """On an app's middleware: called before a job is stored, to add meta.

        If it returns a context manager, that is entered now and left once the job is stored.
        """
        return None

    def demands(self, handler: str) -> Iterable[Demand]:
        """The limits that the job must pass before an attempt starts."""
        return ()
