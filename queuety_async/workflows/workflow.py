"""The base class of workflows, and their steps."""

import inspect
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, overload

from queuety_async import codec, values
from queuety_async.dispatch.pending import PendingJob
from queuety_async.errors import InvalidJob, JobFailed, SignalTimeout
from queuety_async.jobs.job import Job
from queuety_async.transitions.reports import StepKind
from queuety_async.values import Duration
from queuety_async.workflows.replay import current_replay


class Workflow[Result = Any](Job[Result]):
    """A job whose `handle` takes durable steps. While it waits for one, it holds no worker.

    Each time it wakes, `handle` runs from the top and finished steps give their recorded results.
    So it must take the same steps each time, and leave side effects to the jobs that it runs.
    `max_cost_units` is a budget for all the jobs that it starts, at any depth.
    """

    __slots__ = ()

    if not TYPE_CHECKING:
        max_cost_units = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        if cls.handle is not Job.handle and not inspect.iscoroutinefunction(cls.handle):
            raise InvalidJob(f"{cls.__name__}.handle must be an `async def`, to await its steps")
        super().__init_subclass__(**keywords)

    @overload
    async def run[T](self, job: Job[T]) -> T: ...
    @overload
    async def run(self, job: PendingJob[Any]) -> Any: ...
    async def run(self, job: Job[Any] | PendingJob[Any]) -> Any:
        """Run a child job and give its result. Raises `JobFailed` if it is buried or cancelled."""
        (result,) = await current_replay().children(StepKind.RUN, [job], raises=True)
        return result

    @overload
    async def run_all[T](
        self, jobs: Iterable[Job[T]], return_exceptions: Literal[False] = False
    ) -> list[T]: ...
    @overload
    async def run_all[T](
        self, jobs: Iterable[Job[T]], return_exceptions: bool
    ) -> list[T | JobFailed]: ...
    @overload
    async def run_all(
        self, jobs: Iterable[Job[Any] | PendingJob[Any]], return_exceptions: bool = False
    ) -> list[Any]: ...
    async def run_all(
        self, jobs: Iterable[Job[Any] | PendingJob[Any]], return_exceptions: bool = False
    ) -> list[Any]:
        """Run child jobs at once, wait for them all, and give their results in order.

        A child's `JobFailed` is raised, or with `return_exceptions` takes its result's place.
        """
        return await current_replay().children(StepKind.RUN_ALL, jobs, raises=not return_exceptions)

    async def sleep(self, duration: Duration) -> None:
        """Wait this long."""
        await current_replay().timer(StepKind.SLEEP, "", values.seconds("sleep()", duration))

    async def wait_for_signal(self, name: str, timeout: Duration | None = None) -> Any:
        """Return the next signal's payload, or raise `TimeoutError` at `timeout`."""
        name = values.name("a signal's name", name)
        seconds = None if timeout is None else values.seconds("timeout", timeout)
        replay = current_replay()
        step = await replay.timer(StepKind.SIGNAL, name, seconds)
        if step.value is None:
            raise replay.blame(step, SignalTimeout(f"the signal {name!r} did not come in time"))
        return codec.decode(step.value)
