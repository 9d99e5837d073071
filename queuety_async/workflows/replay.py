"""One pass through a workflow's `handle`: recorded steps are answered, and the next one asked."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any, NoReturn

from queuety_async import values
from queuety_async.codec import UnknownField
from queuety_async.definitions.control import Bury, Unfit
from queuety_async.definitions.options import read_options
from queuety_async.definitions.results import UNTYPED
from queuety_async.dispatch.batch import request_from_item
from queuety_async.dispatch.drafting import draft
from queuety_async.dispatch.pending import hooked
from queuety_async.errors import (
    BudgetExceeded,
    InvalidJob,
    InvalidState,
    JobFailed,
    JobNotFound,
    ResultUnavailable,
)
from queuety_async.inserts.draft import Draft, line_up
from queuety_async.inserts.request import JobRequest
from queuety_async.jobs.running import RunningJob
from queuety_async.storage.jobs import JobStatus
from queuety_async.storage.records import Step
from queuety_async.transitions.reports import StepKind, StepRequest
from queuety_async.transitions.steps import OVER_BUDGET, REFUSED, error_of
from queuety_async.workflows.matching import Mismatch, identity, match
from queuety_async.workflows.timeouts import WorkflowTask

MAX_STEPS = 10_000
MAX_FAN_OUT = 100_000
MAX_NESTING = 20
_TIMEOUTS = "set a timeout on the child job, or pass one to wait_for_signal"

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

    def __init__(self, job: RunningJob) -> None:
        self.job = job
        self.position = 0
        self.recorded: defaultdict[int, list[Step]] = defaultdict(list)
        self.asks: asyncio.Future[StepRequest] = asyncio.get_running_loop().create_future()
        self.resumes: asyncio.Future[None] | None = None
        self.unwinding = False
        self.fault: Bury | Unfit | None = None  # stands, whatever `handle` makes of the unwinding
        self._blamed: list[tuple[BaseException, int]] = []

    def learn(self, steps: Iterable[Step]) -> None:
        for step in sorted(steps, key=lambda step: step.slot):
            self.recorded[step.number].append(step)

    def blame[E: Exception](self, step: Step, error: E) -> E:
        """Remember which step an error came from, so that a retry can resume there."""
        self._blamed.append((error, step.number))
        return error

    def step_behind(self, error: BaseException | None) -> int | None:
        return next((number for known, number in self._blamed if known is error), None)

    async def timer(self, kind: StepKind, signal: str, duration: float | None) -> Step:
        number = self._next_number()
        while number not in self.recorded:
            await self._ask(StepRequest(number, kind, self._budget(), (), signal, duration))
        step = self.recorded.pop(number)[0]
        if (step.kind, step.name) != (kind, signal):
            self._diverge(step, f"{kind} {signal}")
        return step

    async def children(self, kind: StepKind, jobs: Iterable[object], *, raises: bool) -> list[Any]:
        requests = []
        for job in jobs:
            requests.append(request_from_item(self.job.runtime.registry, job))
            if len(requests) > MAX_FAN_OUT:
                self._halt(f"run_all takes at most {MAX_FAN_OUT:,} jobs: give it a part at a time")
        if not requests:
            return []
        try:
            is_new = self.position not in self.recorded and not self.unwinding
            drafts = self._drafts(requests) if is_new else ()
        except InvalidJob as error:
            # No replay would meet this refusal again, so the workflow may not catch it and go on.
            self._halt(f"step {self.position + 1} was refused: {error}")
        number, identities = (
            self._next_number(),
            [identity(request) for request in requests if is_new],
        )
        while number not in self.recorded:
            await self._ask(
                StepRequest(number, kind, self._budget(), drafts, identities=identities)
            )
        steps = self.recorded.pop(number)
        first = steps[0]
        if first.kind == kind and first.status == OVER_BUDGET:
            raise self.blame(first, BudgetExceeded(first.note))
        if first.kind == kind and first.status == REFUSED:
            raise self.blame(first, JobNotFound(int(first.value or 0)))
        steps = await self._match(kind, steps, requests)
        results = [
            self._result(step, request) for step, request in zip(steps, requests, strict=True)
        ]
        for step, result in zip(steps, results, strict=True):
            if raises and step.status != JobStatus.COMPLETED:
                raise self.blame(step, result)
        return results

    def check_all_replayed(self) -> None:
        if self.recorded and not self.unwinding:
            step = self.recorded[min(self.recorded)][0]
            self._stop(Unfit(f"whose code takes step {step.number + 1} ({_describe(step)})"))

    def _next_number(self) -> int:
        if self.unwinding:
            raise Unwind
        if asyncio.current_task() is not self.task:
            self._halt(
                "a workflow takes one step at a time, in its own task: in place of asyncio.gather "
                f"or tasks, use `await self.run_all(jobs)`; in place of wait_for, {_TIMEOUTS}"
            )
        if self.position >= MAX_STEPS:
            self._halt(f"a workflow may take at most {MAX_STEPS:,} steps")
        self.position += 1
        return self.position - 1

    async def _ask(self, request: StepRequest) -> None:
        if self.task.is_under_timeout():
            self._halt(
                f"step {request.number + 1} is inside a timeout, which cannot fire because nothing "
                f"runs while a workflow waits: {_TIMEOUTS}"
            )
        self.resumes = asyncio.get_running_loop().create_future()
        self.asks.set_result(request)
        try:
            await self.resumes
        except asyncio.CancelledError:
            # No replay could repeat what the workflow would do about it.
            self.unwinding = True
            raise Unwind from None

    def _budget(self) -> int | None:
        budget = self.job.instance.max_cost_units
        return None if budget is None else values.count("max_cost_units", budget)

    def _drafts(self, requests: Sequence[JobRequest]) -> list[Draft]:
        own = read_options(self.job.row.options)
        budgets = own.budgets + ((self.job.id,) if self._budget() else ())
        drafts, runtime = [], self.job.runtime
        with ExitStack() as hooks:
            for request in requests:
                if request.rule:
                    raise InvalidJob(
                        f"a step cannot be {request.rule.option}(): it runs once as it is"
                    )
                request.watched = request.stored_options().step = True
                if request.definition is not None:
                    request.definition.results.check()
                if budgets:
                    request.stored_options().budgets = budgets
                if request.definition is None or request.definition.is_workflow:
                    if own.depth >= MAX_NESTING:
                        self._halt(f"workflows may be nested at most {MAX_NESTING} deep")
                    request.stored_options().depth = own.depth + 1
                drafts.append(draft(runtime, hooked(runtime, request, hooks), self.job))
        line_up(drafts)
        return drafts

    async def _match(
        self, kind: StepKind, steps: list[Step], requests: list[JobRequest]
    ) -> list[Step]:
        if steps[0].kind != kind or len(steps) != len(requests):
            self._diverge(steps[0], f"{kind} of {len(requests)} {requests[0].handler}", len(steps))
        try:
            return await match(self.job.runtime, steps, requests)
        except Mismatch as mismatch:
            self._diverge(mismatch.step, mismatch.now)

    def _result(self, step: Step, request: JobRequest) -> Any:
        if step.status != JobStatus.COMPLETED:
            return JobFailed(step.job_id or 0, step.status or "lost", step.note, error_of(step))
        results = UNTYPED if request.definition is None else request.definition.results
        try:
            return results.load(step.job_id or 0, step.value, step.note)
        except ResultUnavailable as error:
            # Other code may read it, so the workflow must not act on this as on a failure.
            if isinstance(unknown := error.__cause__, UnknownField):
                self._stop(
                    Unfit(f"that knows {unknown.unknown} in the result of {request.handler}")
                )
            number = step.number + 1
            self._halt(
                f"step {number} cannot be replayed: {error}. Retry the workflow with code that "
                f"reads that result, or with from_step={number} to take the step again"
            )

    def _diverge(self, step: Step, now: str, size: int = 1) -> NoReturn:
        self._halt(
            f"the replay diverged at step {step.number + 1}: "
            f"it was {_describe(step, size)}, and is now {now.strip()}"
        )

    def _halt(self, reason: str) -> NoReturn:
        self._stop(Bury(reason))

    def _stop(self, fault: Bury | Unfit) -> NoReturn:
        self.fault = self.fault or fault
        self.unwinding = True
        raise Unwind


def _describe(step: Step, size: int = 1) -> str:
    return f"{step.kind}{f' of {size}' if size > 1 else ''} {step.name}".strip()
