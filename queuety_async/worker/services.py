"""A worker's services, and the way of a job through them.

The fetcher claims jobs. A started one goes to the runner. A reserved one asks the next exchange to
start it, and goes to the completer if a gate refuses. A completion goes back to the fetcher, and
any other outcome to the completer.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from queuety_async.definitions.control import Unfit
from queuety_async.runtime import Database, Runtime
from queuety_async.storage.jobs import Claim, ClaimedJob
from queuety_async.storage.protocol import ANYTHING, TIMERS
from queuety_async.transitions.recovery import ISOLATED_CRASHES, SUSPECT_CRASHES
from queuety_async.transitions.reporting import Findings
from queuety_async.transitions.reports import Completed, Declined, Failed, Released, Report
from queuety_async.transitions.unit import UnitOfWork
from queuety_async.transitions.worker_info import WorkerInfo
from queuety_async.worker.admissions import exchange_may_start, start_request
from queuety_async.worker.attempt import Attempt, Interruption
from queuety_async.worker.completer import Completer
from queuety_async.worker.fetcher import Fetcher
from queuety_async.worker.heartbeat import Heartbeat
from queuety_async.worker.maintenance.maintainer import Maintainer
from queuety_async.worker.maintenance.pruner import Pruner
from queuety_async.worker.maintenance.reconciler import Reconciler
from queuety_async.worker.membership import Membership
from queuety_async.worker.notices import Notices
from queuety_async.worker.poller import Poller
from queuety_async.worker.pools import Pools
from queuety_async.worker.processes.children import Children
from queuety_async.worker.promoter import Promoter
from queuety_async.worker.quarantine import Quarantine
from queuety_async.worker.runner import Runner
from queuety_async.worker.scheduler import Scheduler
from queuety_async.worker.service import log
from queuety_async.worker.slots import Slots
from queuety_async.worker.stager import Stager
from queuety_async.worker.supervisor import Supervisor

OnError = Callable[[BaseException], None]

_GLANCE = 0.02


class Services:
    def __init__(
        self,
        runtime: Runtime,
        database: Database,
        info: WorkerInfo,
        state: Any,
        *,
        flushing: bool,
        on_error: OnError | None,
    ) -> None:
        self.runtime, self.database = runtime, database
        self.changes = 0  # counts what may have made a job ready, or left work for a service
        self._state, self.is_flushing, self._on_error = state, flushing, on_error
        settings = runtime.settings

        self.member = member = Membership(runtime, database, info, self)
        self.slots = slots = Slots(info.concurrency, info.cost_budget, Pools(info.pools, self))
        self.children = Children(runtime)
        self.runner = Runner(database.meter, member.plain, self.children, self)
        self.quarantine = Quarantine(settings.stale_timeout, slots, self)
        self.fetcher = Fetcher(database, settings, member, slots, self.quarantine, self)
        self.completer = Completer(database, slots, self.fetcher, self)
        self.promoter = Promoter(database, self)
        self.stager = Stager(database, self)
        self.notices = Notices(runtime, database, member, state, self)
        self.scheduler = Scheduler(runtime, database, self)
        timed = self.stager, self.promoter, self.notices, self.scheduler
        self.poller = Poller(database, settings.poll_interval, info, self.fetcher, *timed)
        self.heartbeat = Heartbeat(
            database.storage, settings.stale_timeout, member, slots, self.runner.running, self
        )
        self.reconciler = Reconciler(runtime, database, member, self.promoter, state)
        self.pruner = Pruner(runtime, database)
        self.maintainer = Maintainer(settings, database, member, self.reconciler, self.pruner, self)

        # These two run once in each lane, so a `step()` of theirs can overlap another.
        in_lanes = [self.fetcher.run, self.completer.run] * database.storage.lanes
        others = *timed, self.poller, self.quarantine, self.maintainer, self.reconciler, self.pruner
        self._supervisor = Supervisor(
            [*in_lanes, self.runner.deadlines.run, *(service.run for service in others)]
        )

    @property
    def is_idle(self) -> bool:
        return not (self.slots.held or self.notices.hooks or self.fetcher.under_way)

    @property
    def is_ending(self) -> bool:
        return self._supervisor.is_ending

    @property
    def is_stopping(self) -> bool:
        return not self.fetcher.claiming

    @property
    def may_recover(self) -> bool:
        return self.is_flushing or self.heartbeat.may_judge_others

    def start(self) -> None:
        self._supervisor.start()
        for first in (self.fetcher, self.completer, self.promoter, self.poller, self.maintainer):
            first.wake()

    def stop_taking_work(self) -> None:
        self.fetcher.stop_claiming()
        self.scheduler.stop()
        self.slots.pools.give_back()

    async def restart_if_cancelled(self) -> None:
        """As `asyncio.run` ends it cancels every task, but there are outcomes still to write."""
        if await self._supervisor.was_cancelled():
            self.runner.release_unbegun()
            self.start()

    async def halt(self, patience: float) -> None:
        """Cancel the services, and the hooks that they have started."""
        await self._supervisor.halt(self.notices.hooks.values(), patience)
        await self.runner.workflows.close()
        await self.children.close()

    async def until(self, condition: Callable[[], bool], patience: float = math.inf) -> None:
        """Wait for a condition. Becoming idle is noticed at once, and anything else soon."""
        deadline = time.monotonic() + patience
        while not condition() and time.monotonic() < deadline:
            self.slots.emptied.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_GLANCE):
                    await self.slots.emptied.wait()

    def joined(self) -> None:
        self.poller.hear(ANYTHING)
        if self.notices.hooks:
            self.notices.wake()

    def lease_lost(self, worker_id: int) -> None:
        if self.member.forget(worker_id):
            log.error("this worker was silent for too long and has lost its jobs; it starts afresh")
            self.runner.interrupt(self.slots.held, Interruption.LEASE_LOST)
            self.maintainer.wake()

    def cut_off(self, is_cut_off: bool) -> None:
        self.member.set_cut_off(is_cut_off)
        if is_cut_off:
            self.runner.interrupt(self.slots.held, Interruption.LEASE_LOST)
        else:
            self.may_claim_again()

    def may_claim_again(self) -> None:
        self.fetcher.rewind()

    def crashed(self, attempt: Attempt, cause: str) -> None:
        self.slots.abandon(attempt)
        self.member.note_crash(cause)

    def claimed(self, rows: Sequence[ClaimedJob], claim: Claim) -> list[Attempt]:
        runtime, worker_id, token, state = self.runtime, claim.worker_id, claim.token, self._state
        attempts = [Attempt(runtime, row, worker_id, token, state) for row in rows]
        self.slots.hold(attempts)
        if any([row.crashes for row in rows]):
            attempts.sort(key=lambda attempt: attempt.row.crashes < ISOLATED_CRASHES)
        return attempts

    def begin(self, attempts: Iterable[Attempt]) -> None:
        """Run the jobs that their claim has started, and ask to start those that it reserved."""
        for attempt in attempts:
            if attempt.row.started:
                self.admitted(attempt)
            elif (refusal := self._refusal_for(attempt)) is not None:
                self.to_completer(attempt, refusal)
            elif attempt.row.crashes >= SUSPECT_CRASHES:
                self.quarantine.take(attempt)
            else:
                self.request_start(attempt)

    def request_start(self, attempt: Attempt) -> None:
        """Ask a reserved job's limits to admit it: in the next exchange, if that can decide."""
        if not self.slots.pools.enter(attempt):
            return
        if exchange_may_start(attempt):
            self.fetcher.request_start(attempt)
        else:
            self.to_completer(attempt, start_request(attempt))

    def admitted(self, attempt: Attempt) -> None:
        """Run a job that the database has started, or release it if the worker no longer may."""
        member = self.member
        wanted = attempt.interruption is None and attempt.worker_id == member.id
        is_barred = member.is_cut_off or self.quarantine.holds_back(attempt)
        if wanted and self.fetcher.claiming and not is_barred:
            self.runner.start(attempt)
        else:
            self.to_completer(attempt, Released(attempt.id, attempt.token))

    def ended(self, attempt: Attempt, report: Report, error: BaseException | None) -> None:
        """Send a plain completion to the next exchange, and any other report to the completer."""
        if self.slots.pools.in_use:
            self.slots.pools.leave([attempt])
        if error is not None:
            if isinstance(report, Failed) and report.retry_in is None:
                self.notices.remember(attempt, error)
            if self._on_error is not None:
                self._on_error(error)
        elif type(report) is Completed and not (
            attempt.row.watched or report.note or attempt.committed
        ):
            return self.fetcher.complete(attempt, report)
        if type(report) is not Released:
            self.slots.vacate(attempt)
            self.fetcher.wake()
        self.to_completer(attempt, report)

    def to_completer(self, attempt: Attempt, report: Report) -> None:
        self.completer.report(attempt, report)

    def review_gates(self, gates: Iterable[str]) -> None:
        self.changes += 1
        self.promoter.review(gates)

    def committed(self, unit: UnitOfWork, findings: Findings | None = None) -> None:
        self.changes += unit.has_loaded_jobs or bool(unit.made_ready)
        if findings is not None:
            self.fetcher.avoid(findings.left_for_others)
            self.promoter.dissolve_line(findings.outdated)
            self.reconciler.note_unfit(findings.unfit)
        if unit.made_ready:
            self.fetcher.rewind(min(unit.made_ready))

    def timers_changed(self) -> None:
        self.poller.hear(TIMERS)

    def cancelled(self, job_ids: set[int], gracefully: set[int]) -> None:
        attempts = [attempt for attempt in self.slots.held if attempt.row.id in job_ids]
        self.runner.interrupt(attempts, Interruption.CANCELLED)
        unaware = [a for a in self.runner.running if a.id in gracefully and not a.is_compensating]
        self.runner.interrupt(unaware, Interruption.STOPPING)

    def hook_failed(self, error: BaseException) -> None:
        if self._on_error is not None:
            self._on_error(error)

    def hooks_done(self) -> None:
        self.slots.emptied.set()

    def _refusal_for(self, attempt: Attempt) -> Report | None:
        """Return why a reserved job is given back, or else take its share of the budget."""
        claim = attempt.row.id, attempt.token
        if attempt.definition is None:
            return Declined(*claim)
        attempt.prepare_early()
        policy, budget = attempt.policy, self.slots.cost_budget
        if isinstance(attempt.problem, Unfit):
            return Declined(*claim, attempt.problem.wanted)
        if budget is not None and policy.cost > budget:
            return Declined(*claim, "with a larger cost_budget", policy.cost)
        if attempt.definition.limits_vary and attempt.problem is None:
            self.member.plain.learn(attempt.row.handler, has_limits=bool(policy.demands))
        may_run = self.fetcher.may_claim and attempt.row.crashes <= self.quarantine.max_crashes
        return None if may_run and self.slots.take_budget(attempt) else Released(*claim)
