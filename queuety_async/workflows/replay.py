"""One pass through a workflow's `handle`: recorded steps are answered, and the next one asked."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar

from queuety_async import values
from queuety_async.dispatch.batch import order_from_item
from queuety_async.dispatch.draft import Draft, line_up
from queuety_async.dispatch.order import Order, order_for
from queuety_async.errors import (
    BudgetExceeded,
    InvalidJob,
    InvalidState,
    JobFailed,
    JobNotFound,
    ResultUnavailable,
)
from queuety_async.jobs.control import Bury
from queuety_async.jobs.options import read_asked
from queuety_async.jobs.results import read_result
from queuety_async.jobs.running import RunningJob
from queuety_async.ledger.outcomes import StepKind, StepRequest
from queuety_async.ledger.steps import OVER_BUDGET, REFUSED
from queuety_async.storage.jobs import JobQuery, JobStatus
from queuety_async.storage.records import Step

E = TypeVar("E", bound=Exception)

MAX_STEPS = 10_000
MAX_FAN_OUT = 100_000
MAX_NESTING = 20

REPLAY: ContextVar["Replay"] = ContextVar("queuety_replay")


class Unwind(BaseException):
    """Ends a pass that has to wait. It is no `Exception`, so that workflows do not catch it."""


def current_replay() -> "Replay":
    if (replay := REPLAY.get(None)) is None:
        raise InvalidState(
            "a workflow's steps need a worker: dispatch it, and in a test use `app.testing()`"
        )
    return replay


class Replay:
    task: "asyncio.Task[Any]"

    def __init__(self, job: RunningJob) -> None:
        self.job = job
        self.position = 0
        self.recorded: defaultdict[int, list[Step]] = defaultdict(list)
        self.asks: asyncio.Future[StepRequest] = asyncio.get_running_loop().create_future()
        self.resumes: asyncio.Future[None] | None = None
        self.unwinding = False
        self.fault: Bury | None = None  # buries it, whatever `handle` makes of the unwinding
        self._blamed: list[tuple[BaseException, int]] = []

    def learn(self, steps: Iterable[Step]) -> None:
        for step in sorted(steps, key=lambda step: step.slot):
            self.recorded[step.number].append(step)

    def blame(self, step: Step, error: E) -> E:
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
        orders = []
        for job in jobs:
            orders.append(order_from_item(self.job.runtime.registry, job))
            if len(orders) > MAX_FAN_OUT:
                self._halt(f"run_all takes at most {MAX_FAN_OUT:,} jobs: give it a part at a time")
        if not orders:
            return []
        try:
            is_new = self.position not in self.recorded and not self.unwinding
            drafts = self._drafts(orders) if is_new else ()
        except InvalidJob as error:
            # No replay would meet this refusal again, so the workflow may not catch it and go on.
            self._halt(f"step {self.position + 1} was refused: {error}")
        number = self._next_number()
        while number not in self.recorded:
            await self._ask(StepRequest(number, kind, self._budget(), drafts))
        steps = self.recorded.pop(number)
        first = steps[0]
        if first.kind == kind and first.status == OVER_BUDGET:
            raise self.blame(first, BudgetExceeded(first.note))
        if first.kind == kind and first.status == REFUSED:
            raise self.blame(first, JobNotFound(int(first.value or 0)))
        await self._compare(kind, steps, orders)
        results = [self._result(step, order) for step, order in zip(steps, orders, strict=True)]
        for step, result in zip(steps, results, strict=True):
            if raises and isinstance(result, JobFailed | ResultUnavailable):
                raise self.blame(step, result)
        return results

    def check_all_replayed(self) -> None:
        if self.recorded and not self.unwinding:
            self._diverge(self.recorded[min(self.recorded)][0], "the workflow's end")

    def _next_number(self) -> int:
        if self.unwinding:
            raise Unwind
        if asyncio.current_task() is not self.task:
            self._halt(
                "a workflow takes one step at a time, in its own task: in place of asyncio.gather "
                "or tasks, use `await self.run_all(jobs)`"
            )
        if self.position >= MAX_STEPS:
            self._halt(f"a workflow may take at most {MAX_STEPS:,} steps")
        self.position += 1
        return self.position - 1

    async def _ask(self, request: StepRequest) -> None:
        self.resumes = asyncio.get_running_loop().create_future()
        self.asks.set_result(request)
        try:
            await self.resumes
        except asyncio.CancelledError:
            # By a timeout of the workflow's own: no replay could tell whether it had fired.
            self.unwinding = True
            raise Unwind from None

    def _budget(self) -> int | None:
        budget = self.job.instance.max_cost_units
        return None if budget is None else values.count("max_cost_units", budget)

    def _drafts(self, orders: Sequence[Order]) -> list[Draft]:
        own = read_asked(self.job.row.options)
        budgets = own.budgets + ((self.job.id,) if self._budget() else ())
        drafts = []
        with ExitStack() as hooks:
            for order in orders:
                if order.unique:
                    raise InvalidJob("a step cannot be unique(): it runs once as it is")
                if budgets:
                    order.asking().budgets = budgets
                if order.definition is None or order.definition.is_workflow:
                    if own.depth >= MAX_NESTING:
                        self._halt(f"workflows may be nested at most {MAX_NESTING} deep")
                    order.asking().depth = own.depth + 1
                drafts.append(self.job.runtime.dispatcher.draft(order, self.job, hooks))
                drafts[-1].job.watched = True
        line_up(drafts)
        return drafts

    async def _compare(self, kind: StepKind, steps: list[Step], orders: list[Order]) -> None:
        if steps[0].kind != kind or len(steps) != len(orders):
            self._diverge(steps[0], f"{kind} of {len(orders)} {orders[0].handler}", len(steps))
        pairs = zip(steps, orders, strict=True)
        differing = [
            (step, order) for step, order in pairs if step.fingerprint != order.fingerprint
        ]
        if not differing:
            return
        # A deploy may have renamed the child's class or given it an optional field.
        query = JobQuery(len(differing), ids=[step.job_id or 0 for step, _ in differing])
        children = await self.job.runtime.database.read(lambda tx: tx.jobs(query))
        payloads = {child.id: child.payload for child in children}
        for step, order in differing:
            if not self._is_same(step, payloads.get(step.job_id or 0), order):
                other = " with another payload" if step.name == order.handler else ""
                self._diverge(step, f"{kind} {order.handler}{other}")

    def _is_same(self, step: Step, payload: str | None, order: Order) -> bool:
        definition = self.job.runtime.registry.find(step.name)
        if payload is None or definition is None or definition.name != order.handler:
            return False
        try:
            return order_for(definition.load(payload)).fingerprint == order.fingerprint
        except InvalidJob:
            return False

    def _result(self, step: Step, order: Order) -> Any:
        if step.status != JobStatus.COMPLETED:
            return JobFailed(step.job_id or 0, step.status or "lost", step.note)
        try:
            return read_result(order.definition, step.job_id or 0, step.value, step.note)
        except ResultUnavailable as error:
            return error

    def _diverge(self, step: Step, now: str, size: int = 1) -> NoReturn:
        then = f"{step.kind}{f' of {size}' if size > 1 else ''} {step.name}".strip()
        self._halt(
            f"the replay diverged at step {step.number + 1}: "
            f"it was {then}, and is now {now.strip()}"
        )

    def _halt(self, reason: str) -> NoReturn:
        self.fault = self.fault or Bury(reason)
        self.unwinding = True
        raise Unwind
