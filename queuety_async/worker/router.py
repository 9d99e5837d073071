"""The way of a job through a worker.

The fetcher claims jobs. A started one goes to the runner, a reserved one to the completer first.
A plain completion goes back to the fetcher, and any other outcome to the completer.
"""

from collections.abc import Callable, Sequence
from typing import Any

from queuety_async.definitions.control import Unfit
from queuety_async.runtime import Database, Runtime
from queuety_async.storage.jobs import Claim, ClaimedJob
from queuety_async.transitions.reports import Completed, Declined, Released, Report, StartRequest
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.completer import Completer
from queuety_async.worker.fetcher import Fetcher
from queuety_async.worker.membership import Membership
from queuety_async.worker.runner import Runner
from queuety_async.worker.slots import Slots


class Router:
    def __init__(
        self,
        runtime: Runtime,
        database: Database,
        member: Membership,
        state: Any,
        *,
        raised: Callable[[Attempt, Report, BaseException], None],
        retimed: Callable[[], None],
        is_ending: Callable[[], bool],
    ) -> None:
        self._runtime = runtime
        self._member = member
        self._state = state
        self._raised = raised
        self.slots = slots = Slots(member.info.concurrency, member.info.cost_budget)
        self.runner = Runner(database.meter, self._conclude, is_ending)
        self.fetcher = Fetcher(
            database, runtime.settings, member, slots, self._receive, self._refer
        )
        self.completer: Completer = Completer(database, slots, self.fetcher, self._start, retimed)

    def _receive(self, rows: Sequence[ClaimedJob], claim: Claim) -> None:
        hold, start = self.slots.held.add, self._start
        for row in rows:
            attempt = Attempt(self._runtime, row, claim.worker_id, claim.token, self._state)
            hold(attempt)
            if row.started:
                start(attempt)
            else:
                self._refer(attempt, self._consider(attempt))

    def _consider(self, attempt: Attempt) -> Report:
        """What to do with a job that is only reserved."""
        claim = attempt.id, attempt.token
        if attempt.definition is None:
            return Declined(*claim)
        attempt.prepare_early()
        policy, budget = attempt.policy, self.slots.cost_budget
        if isinstance(attempt.problem, Unfit):
            return Declined(*claim, attempt.problem.wanted)
        if budget is not None and policy.cost > budget:
            return Declined(*claim, "with a larger cost_budget", policy.cost)
        if not self.fetcher.claiming or not self.slots.reserve(attempt):
            return Released(*claim)
        return StartRequest(*claim, policy.demands, policy.max_attempts)

    def _start(self, attempt: Attempt) -> None:
        wanted = attempt.interruption is None and attempt.worker_id == self._member.id
        if wanted and self.fetcher.claiming:
            self.runner.start(attempt)
        else:
            self._refer(attempt, Released(attempt.id, attempt.token))

    def _conclude(self, attempt: Attempt, outcome: Report, error: BaseException | None) -> None:
        if error is not None:
            self._raised(attempt, outcome, error)
        elif type(outcome) is Completed and not (
            attempt.row.watched or outcome.note or attempt.committed
        ):
            return self.fetcher.complete(attempt, outcome)
        self._refer(attempt, outcome)

    def _refer(self, attempt: Attempt, report: Report) -> None:
        self.completer.report(attempt, report)
