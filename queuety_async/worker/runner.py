"""Runs each job in a task and a context of its own, and passes on its outcome."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from contextvars import Context
from functools import partial
from time import monotonic
from typing import Any

from queuety_async.definitions.cancellation import HandlerScope
from queuety_async.definitions.control import Unfit
from queuety_async.runtime.context import CURRENT_JOB
from queuety_async.runtime.meter import METRIC_LABELS, Meter
from queuety_async.transitions.reports import Declined, Released, Report
from queuety_async.worker import conclusion
from queuety_async.worker.attempt import Attempt, Interruption
from queuety_async.worker.deadlines import Deadlines
from queuety_async.worker.leftovers import exit_in_a_task, outwait_threads
from queuety_async.worker.plain import PlainHandlers
from queuety_async.worker.processes.children import Children
from queuety_async.worker.routes import Routes
from queuety_async.worker.semaphores import GroupSemaphores
from queuety_async.worker.steps import Steps
from queuety_async.workflows.driver import Workflows

# A handler that reaches its own end before one of these can land has done its work.
_ONLY_IF_DELIVERED = (Interruption.STOPPING, Interruption.TIMEOUT)


class Runner:
    def __init__(
        self, meter: Meter, plain: PlainHandlers, children: Children, routes: Routes
    ) -> None:
        self.running: set[Attempt] = set()
        self.started = 0
        self.deadlines = Deadlines(self.running)
        self.workflows = Workflows()
        self._semaphores = GroupSemaphores()
        self._samples = meter.samples
        self._plain = plain
        self._children = children
        self._routes = routes
        loop = asyncio.get_running_loop()
        # Starting at once spares each job a pass of the loop, unless the application has a say.
        is_eager = loop.get_task_factory() is None
        eagerly = partial(asyncio.Task, loop=loop, eager_start=True)
        self._create_task: Callable[..., asyncio.Task[None]] = (
            eagerly if is_eager else loop.create_task
        )

    def start(self, attempt: Attempt) -> None:
        self.running.add(attempt)
        self.started += 1
        context = Context() if attempt.context is None else attempt.context
        if not (task := self._create_task(self._run(attempt), context=context)).done():
            attempt.task = task

    def interrupt(self, attempts: Iterable[Attempt], reason: Interruption) -> None:
        for attempt in attempts:
            attempt.interrupt(reason, monotonic())
            self.deadlines.bring_forward(attempt.deadline)

    def release_unbegun(self) -> None:
        """A task that is cancelled before its first step runs no code, so it reports nothing."""
        for attempt in [attempt for attempt in self.running if not attempt.is_running]:
            self.running.discard(attempt)
            self._routes.ended(attempt, Released(attempt.id, attempt.token), None)

    async def _run(self, attempt: Attempt) -> None:
        attempt.began = began = monotonic()
        CURRENT_JOB.set(attempt)
        if not attempt.prepared:
            attempt.prepare()
            if attempt.policy.demands:  # the claim took it for plain, so give it back
                self._plain.exclude(attempt.row.handler)
                self.started -= 1
                return self._end(attempt, Released(attempt.id, attempt.token), None)
        policy, definition = attempt.policy, attempt.definition
        value, error = None, attempt.problem
        if error is None and attempt.interruption is None:
            attempt.deadline = deadline = began + policy.timeout
            if deadline < self.deadlines.earliest:
                self.deadlines.bring_forward(deadline)
            attempt.scope = scope = HandlerScope()
            try:
                with scope:
                    if policy.demands or policy.layers or definition.is_indirect:
                        value = await self._run_wrapped(attempt)
                    else:
                        value = await definition.handle(attempt)
            except BaseException as raised:  # nothing that a handler raises may reach the loop
                error = raised
            if attempt.interruption in _ONLY_IF_DELIVERED and not scope.was_delivered:
                attempt.interruption = None
            attempt.scope = None
            if error is not None:
                if isinstance(error, asyncio.CancelledError) and self._routes.is_ending:
                    if attempt.interruption is None and (cause := exit_in_a_task()):
                        self.running.discard(attempt)
                        return self._routes.crashed(attempt, cause)
                    attempt.interruption = attempt.interruption or Interruption.STOPPING
                attempt.task, ended_by = asyncio.current_task(), attempt.interruption
                await outwait_threads(attempt, error)
                if attempt.interruption in _ONLY_IF_DELIVERED:
                    attempt.interruption = ended_by
        elif isinstance(error, Unfit):
            self.started -= 1
            return self._end(attempt, Declined(attempt.id, attempt.token, error.wanted), None)

        outcome, report = conclusion.conclude(attempt, value, error)
        row, label = attempt.row, METRIC_LABELS[outcome.kind]
        self._samples[row.queue, row.handler, label] += (monotonic() - began, row.waited)
        if attempt.output is not None:
            attempt.deadline = math.inf
            with suppress(asyncio.CancelledError):  # the event loop is ending
                await attempt.output.flush()
        if policy.observers:
            await conclusion.tell_observers(attempt, outcome)
        self._end(attempt, report, outcome.error)

    def _end(self, attempt: Attempt, report: Report, error: BaseException | None) -> None:
        self.running.discard(attempt)
        # The task's context points back at the attempt, and only the collector could part them.
        attempt.task = attempt.context = None
        self._routes.ended(attempt, report, error)

    async def _run_wrapped(self, attempt: Attempt) -> Any:
        policy, definition = attempt.policy, attempt.definition
        handle: Callable[[Any], Awaitable[Any]] = definition.handle
        if definition.is_workflow:
            handle = partial(self.workflows.run, host=Steps(attempt, self.deadlines, self._routes))
        elif definition.fixed.executor and attempt.runtime.starts_children:
            handle = partial(self._children.run, deadlines=self.deadlines)
        work = (
            partial(attempt.through, policy.layers, handle)
            if policy.layers
            else partial(handle, attempt)
        )
        return await self._semaphores.run(policy.demands, attempt.overrides, work)
