"""The base class of workflows, and their steps."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, overload

from queuety_async import codec, values
from queuety_async.dispatch.pending import PendingJob
from queuety_async.errors import InvalidJob, JobFailed, SignalTimeout
from queuety_async.jobs.job import Job
from queuety_async.transitions.reports import StepKind
from queuety_async.values import Duration
from queuety_async.workflows import calls
from queuety_async.workflows.children import run_children
from queuety_async.workflows.race import Signal, Sleep, race
from queuety_async.workflows.replay import current_replay


class Handles[Returned](Protocol):
    """A job, for type checkers. They take its result's type from `handle`, as the queue does."""

    handler_name: ClassVar[Any]

    def handle(self) -> Returned: ...


type Child[Returned] = Handles[Returned] | PendingJob[Any, Handles[Returned]]


class Workflow[Result = Any](Job[Result]):
    """A job whose `handle` takes durable steps. While it waits for one, it holds no worker.

    Each time it wakes, `handle` runs from the top and finished steps give their recorded results.
    So it must take the same steps each time, and leave side effects to its steps.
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
    async def step[**P, T](
        self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def step[**P, T](
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    async def step(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a function in this worker, and commit its result. A plain one runs in a thread.

        It has the workflow's `tries`, `backoff` and `timeout` to itself. After its last try, or
        `Bury`, it raises `JobFailed`.
        """
        return await calls.call_step(current_replay(), function, args, kwargs)

    @overload
    async def run[T](self, job: Child[Awaitable[T]]) -> T: ...
    @overload
    async def run[T](self, job: Job[T]) -> T: ...
    @overload
    async def run[T](self, job: Child[T]) -> T: ...
    async def run(self, job: object) -> Any:
        """Run a child job and give its result. Raises `JobFailed` if it is buried or cancelled."""
        (result,) = await run_children(current_replay(), StepKind.RUN, [job], raises=True)
        return result

    @overload
    async def run_all[T](
        self, jobs: Iterable[Child[Awaitable[T]]], return_exceptions: Literal[False] = False
    ) -> list[T]: ...
    @overload
    async def run_all[T](
        self, jobs: Iterable[Child[Awaitable[T]]], return_exceptions: bool
    ) -> list[T | JobFailed]: ...
    @overload
    async def run_all[T](
        self, jobs: Iterable[Child[T]], return_exceptions: Literal[False] = False
    ) -> list[T]: ...
    @overload
    async def run_all[T](
        self, jobs: Iterable[Child[T]], return_exceptions: bool
    ) -> list[T | JobFailed]: ...
    @overload
    async def run_all(
        self, jobs: Iterable[Job[Any] | PendingJob[Any]], return_exceptions: bool = False
    ) -> list[Any]: ...
    async def run_all(self, jobs: Iterable[object], return_exceptions: bool = False) -> list[Any]:
        """Run child jobs at once, wait for them all, and give their results in order.

        A child's `JobFailed` is raised, or with `return_exceptions` takes its result's place.
        """
        raises = not return_exceptions
        return await run_children(current_replay(), StepKind.RUN_ALL, jobs, raises=raises)

    async def race(
        self, /, **entries: Job[Any] | PendingJob[Any] | Signal | Sleep
    ) -> tuple[str, Any]:
        """Wait for the first entry to end, and give its keyword and its value.

        A child that fails first raises `JobFailed`. The other children are cancelled.
        """
        return await race(current_replay(), entries)

    async def patched(self, name: str, *, retiring: bool = False) -> bool:
        """Give False in the runs that were past this point before it was here, and else True.

        With `retiring`, new runs can also be taken up by code from which the call has gone.
        """
        name = values.name("a patch's name", name)
        return await calls.patched(current_replay(), name, retiring=retiring)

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
