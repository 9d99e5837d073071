"""One pass through a workflow's `handle`: recorded steps are answered, and the next one asked."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, NoReturn

from queuety_async import values
from queuety_async.codec import UnknownField
from queuety_async.definitions.control import Bury, Unfit
from queuety_async.definitions.results import Results
from queuety_async.errors import InvalidState, JobFailed, ResultUnavailable, WorkflowCancelled
from queuety_async.jobs.running import RunningJob
from queuety_async.storage.jobs import JobStatus
from queuety_async.storage.records import Step
from queuety_async.transitions.reports import StepKind, StepRequest
from queuety_async.transitions.steps import error_of
from queuety_async.workflows.host import StepHost
from queuety_async.workflows.timeouts import WorkflowTask

MAX_STEPS = 10_000
RETIRING = "retiring"  # the value of a patch's row, if code that lacks the patch may pass over it
_TIMEOUTS = "set a timeout on the child job or on wait_for_signal, or race it against a Sleep"

REPLAY: ContextVar[Replay] = ContextVar("queuety_replay")


class Unwind(BaseException):
    """Ends a pass that has to wait. It is no `Exception`, so that workflows do not catch it."""


def current_replay() -> Replay:
    if (replay := REPLAY.get(None)) is None:
        raise InvalidState(
            "a workflow's steps need a worker: dispatch it, and in a test use `app.testing()`"
        )
    return replay


class Replay:
    task: WorkflowTask

    def __init__(self, job: RunningJob, host: StepHost) -> None:
        self.job, self.host = job, host
        self.position = 0
        self.recorded: defaultdict[int, list[Step]] = defaultdict(list)
        self.patches: dict[str, bool] = {}
        self.cancel_at: int | None = None
        self.has_row = False  # in the table of workflows
        self.asks: asyncio.Future[StepRequest] = asyncio.get_running_loop().create_future()
        self.resumes: asyncio.Future[None] | None = None
        self.unwinding = False
        self.fault: BaseException | None = None  # stands, whatever `handle` makes of the unwinding
        self._blamed: list[tuple[BaseException, int]] = []

    @property
    def is_repeating(self) -> bool:
        """Whether the code that is running has run before, or runs only for the unwinding."""
        return self.unwinding or self.has_recorded

    @property
    def has_recorded(self) -> bool:
        """Whether later steps are recorded. The marker of a graceful cancel is none."""
        if len(self.recorded) != 1:
            return bool(self.recorded)
        return next(iter(self.recorded.values()))[0].kind != StepKind.CANCEL

    @property
    def budget(self) -> int | None:
        budget = self.job.instance.max_cost_units
        return None if budget is None else values.count("max_cost_units", budget)

    def learn(self, steps: Iterable[Step]) -> None:
        for step in sorted(steps, key=lambda step: step.slot):
            self.recorded[step.number].append(step)

    def blame[E: Exception](self, step: Step, error: E) -> E:
        """Remember which step an error came from, so that a retry can resume there."""
        self._blamed.append((error, step.number))
        return error

    def step_behind(self, error: BaseException | None) -> int | None:
        return next((number for known, number in self._blamed if known is error), None)

    def peek(self, patch: str | None = None) -> Step | None:
        """Return a row of the next step, if it is recorded. Other retiring patches are passed."""
        if self.unwinding:
            raise Unwind
        if self.job.in_step and asyncio.current_task() is self.task:
            self.halt("a step's function cannot take steps: call it from `handle`, not in step()")
        if asyncio.current_task() is not self.task:
            self.halt(
                "a workflow takes one step at a time, in its own task: in place of asyncio.gather "
                f"or tasks, use `await self.run_all(jobs)`; in place of wait_for, {_TIMEOUTS}"
            )
        while rows := self.recorded.get(self.position):
            if not _is_retiring(rows[0]) or rows[0].name == patch:
                return rows[0]
            del self.recorded[self.position]
            self.position += 1
        if self.position >= MAX_STEPS:
            self.halt(f"a workflow may take at most {MAX_STEPS:,} steps")
        if self.task.is_under_timeout():
            self.halt(
                f"step {self.position + 1} is inside a timeout, which no replay could repeat, and "
                f"which cannot fire while the workflow waits: {_TIMEOUTS}"
            )
        return None

    async def wait(self, request: Callable[[], StepRequest]) -> list[Step]:
        """Return the rows of the next step, first suspending the workflow if there are none."""
        if self.peek() is None:
            asked = request()
            while self.position not in self.recorded:
                await self._ask(asked)
        return self.advance()

    def advance(self) -> list[Step]:
        """Return the rows of the next step, which is recorded, and move past it."""
        rows = self.recorded.pop(self.position)
        self.position += 1
        if rows[0].number == self.cancel_at:
            raise WorkflowCancelled(f"workflow {self.job.id} was cancelled")
        if rows[0].kind == StepKind.PATCH:
            self.stop(Unfit(f"whose code has the patch {rows[0].name!r}"))
        return rows

    async def timer(self, kind: StepKind, signal: str, duration: float | None) -> Step:
        step, *_ = await self.wait(
            lambda: StepRequest(self.position, kind, self.budget, (), signal, duration)
        )
        if (step.kind, step.name) != (kind, signal):
            self.diverge(step, f"{kind} {signal}")
        return step

    def result(self, step: Step, results: Results) -> Any:
        """Return what a child or a function gave, or its `JobFailed`."""
        job_id = step.job_id or self.job.id
        if step.status != JobStatus.COMPLETED:
            failure = JobFailed(job_id, step.status or "lost", step.note, error_of(step))
            failure.step = None if step.job_id else f"step {step.number + 1} ({step.name})"
            return failure
        try:
            return results.load(job_id, step.value, step.note)
        except ResultUnavailable as error:
            # Other code may read it, so the workflow must not act on this as on a failure.
            if isinstance(unknown := error.__cause__, UnknownField):
                self.stop(Unfit(f"that knows {unknown.unknown} in the result of {step.name}"))
            number = step.number + 1
            self.halt(
                f"step {number} cannot be replayed: {error}. Retry the workflow with code that "
                f"reads that result, or with from_step={number} to take the step again"
            )

    def check_all_replayed(self) -> None:
        for _, (step, *_) in sorted(self.recorded.items()) if not self.unwinding else ():
            if step.kind != StepKind.CANCEL and not _is_retiring(step):
                self.stop(Unfit(f"whose code takes step {step.number + 1} ({_describe(step)})"))

    def diverge(self, step: Step, now: str, size: int = 1) -> NoReturn:
        self.halt(
            f"the replay diverged at step {step.number + 1}: it was {_describe(step, size)}, and "
            f"is now {now.strip()}. To change a workflow that has runs in flight, put the change "
            "under `if await self.patched(name)`"
        )

    def halt(self, reason: str) -> NoReturn:
        self.stop(Bury(reason))

    def stop(self, fault: BaseException) -> NoReturn:
        if self.fault is None:
            self.fault = fault
        self.unwinding = True
        raise Unwind from None

    async def _ask(self, request: StepRequest) -> None:
        self.resumes = asyncio.get_running_loop().create_future()
        self.asks.set_result(request)
        try:
            await self.resumes
        except asyncio.CancelledError:
            # No replay could repeat what the workflow would do about it.
            self.unwinding = True
            raise Unwind from None


def _is_retiring(step: Step) -> bool:
    return step.kind == StepKind.PATCH and step.value == RETIRING


def _describe(step: Step, size: int = 1) -> str:
    return f"{step.kind}{f' of {size}' if size > 1 else ''} {step.name}".strip()
