"""Taking and recording a workflow's `step()` calls, within one attempt."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from queuety_async import codec, values
from queuety_async.definitions.cancellation import HandlerScope
from queuety_async.definitions.control import Bury, Snooze
from queuety_async.definitions.results import Results
from queuety_async.errors import AttemptError
from queuety_async.runtime import Database
from queuety_async.storage.jobs import Checkpoint, JobStatus
from queuety_async.storage.records import Step, WorkflowRow, among
from queuety_async.transitions.reports import ErrorText
from queuety_async.transitions.steps import OVER_BUDGET
from queuety_async.worker import conclusion
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.deadlines import Deadlines
from queuety_async.worker.leftovers import outwait_threads
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import outwaiting_outages
from queuety_async.workflows.host import Interrupted
from queuety_async.workflows.replay import Unwind


class Steps:
    """A try that fails ends the attempt, as in any job. A recorded step starts the count afresh."""

    def __init__(self, attempt: Attempt, deadlines: Deadlines, routes: Routes) -> None:
        self._attempt = attempt
        self._deadlines = deadlines
        self._routes = routes

    async def take(
        self, step: Step, call: Callable[[], Awaitable[object]], results: Results
    ) -> None:
        attempt = self._attempt
        if self._routes.is_stopping or attempt.interruption is not None:
            raise Interrupted
        step.began_at = self._now()
        value, error = await self._try(call)
        if error is None:
            try:
                limit = attempt.runtime.settings.max_payload_bytes
                step.value = None if value is None else results.dump(value, limit)
            except Exception as refusal:  # another try would only repeat its effects
                error = refusal
            else:
                step.note = await self._overspending() if attempt.has_spent else None
                step.status = JobStatus.COMPLETED.value if step.note is None else OVER_BUDGET
                return
        elif not self._is_final(error):
            raise error
        text, at = ErrorText.of(error), values.instant(self._now())
        conclusion.log_failed_step(attempt, step, text, error)
        failure = AttemptError(attempt.attempt, at, text.type, text.message, text.traceback)
        step.status, step.note = JobStatus.BURIED.value, str(text)
        step.value = codec.encode(failure).decode()

    async def record(self, step: Step, budget: int | None) -> None:
        attempt, database = self._attempt, self._attempt.runtime.database
        row = step.number, step.kind, step.name, step.status or "", step.value, step.note
        checkpoint = Checkpoint(attempt.id, attempt.worker_id, attempt.token, budget, *row)
        checkpoint.began_at = step.began_at or self._now()
        self._deadlines.allow(attempt, math.inf)
        await attempt.flush_output()
        # A repeat is refused if the first try was stored after all. The replay then finds the step.
        (is_recorded,) = await outwaiting_outages(lambda: database.share(_record, checkpoint))
        if not is_recorded:
            raise Interrupted
        attempt.start_afresh()
        self._deadlines.allow(attempt, attempt.policy.timeout)

    def compensate(self) -> None:
        self._attempt.is_compensating = True

    async def _try(
        self, call: Callable[[], Awaitable[object]]
    ) -> tuple[object, BaseException | None]:
        attempt, task, scope = self._attempt, asyncio.current_task(), HandlerScope()
        assert task is not None
        self._deadlines.allow(attempt, attempt.policy.timeout)
        attempt.step, attempt.in_step, attempt.in_workflow = (scope, task), True, False
        try:
            with scope:
                return await call(), None
        except BaseException as error:
            is_from_outside = task.cancelling() and not scope.was_delivered
            if is_from_outside or attempt.interruption is not None:
                raise
            await outwait_threads(attempt, error)
            if scope.was_delivered:
                return None, conclusion.timeout_of(attempt, error)
            return None, conclusion.decision_in(error) or error
        finally:
            attempt.step, attempt.in_step, attempt.in_workflow = None, False, True
            attempt.is_stuck = attempt.is_stuck and attempt.interruption is not None

    async def _overspending(self) -> str | None:
        database, budgets = self._attempt.runtime.database, among("id", self._attempt.budgets)
        read = partial(database.read, lambda tx: tx.find(WorkflowRow, budgets))
        for flow in await outwaiting_outages(read):
            if flow.budget is not None and flow.spent > flow.budget:
                return f"workflow {flow.id} has used {flow.spent} of its {flow.budget} cost units"
        return None

    def _now(self) -> float:
        """Return the database's time, going by that of the claim."""
        attempt = self._attempt
        return attempt.row.due_at + attempt.row.waited + time.monotonic() - attempt.began

    def _is_final(self, error: BaseException) -> bool:
        attempt = self._attempt
        if attempt.interruption is not None or isinstance(error, Snooze | Unwind):
            return False
        return isinstance(error, Bury) or attempt.attempt >= attempt.max_attempts


async def _record(database: Database, steps: Sequence[Checkpoint]) -> list[bool]:
    recorded = set(await database.storage.checkpoint(steps))
    claims = {step.workflow_id for step in steps}
    # Two claims of one workflow in a batch cannot be told apart, so both go back to the replay.
    is_clear = len(claims) == len(steps)
    return [is_clear and step.workflow_id in recorded for step in steps]
