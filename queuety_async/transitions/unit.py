"""The jobs that one transaction is changing. They are changed in memory and written at its end."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum

from msgspec.structs import replace

from queuety_async.definitions.options import PURGED, collected_field, read_options_leniently
from queuety_async.definitions.outcome import OutcomeKind
from queuety_async.inserts.keys import remember_ended
from queuety_async.inserts.parts import join_parts
from queuety_async.limits.demands import Demand, is_limit, read_holds
from queuety_async.storage.jobs import Ending, Head, JobState, JobStatus, Stage
from queuety_async.storage.protocol import TIMERS, Transaction
from queuety_async.storage.records import (
    Alarm,
    Charge,
    Failure,
    IfLocked,
    Notice,
    Tally,
    WorkflowRow,
    among,
)
from queuety_async.transitions.failures import last_failures
from queuety_async.transitions.locking import LockOrder, Rank
from queuety_async.transitions.reports import ErrorText

MAX_ERRORS = 100
NOBODY = 0
DELETED = "deleted"
EXPIRED = "expired"
RACING = "race"  # the `need` of a workflow that waits for a race to be decided

_COLLECTING = (Stage.SCHEDULED.value, Stage.ORDERED.value)


class AlarmKind(StrEnum):
    DEPENDANTS = "dependants"
    CHILDREN = "children"
    REFUND = "refund"


class NoticeKind(StrEnum):
    FAILED = "failed"
    CATCH = "catch"
    CANCEL = "cancel"
    GRACEFUL_CANCEL = "graceful cancel"


STOPPING_NOTICES = (NoticeKind.CANCEL, NoticeKind.GRACEFUL_CANCEL)


def new_id() -> int:
    """Return an id for a worker or a notice, small enough to survive JSON in a browser."""
    return secrets.randbits(52) + 1


class UnitOfWork:
    def __init__(self, tx: Transaction, now: float) -> None:
        self.tx = tx
        self.now = now
        self.jobs: dict[int, JobState] = {}
        self.endings: dict[int, Ending] = {}
        self._as_loaded: dict[int, JobState] = {}
        self._counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._failures: dict[tuple[int, int], Failure] = {}
        self._notices: list[Notice] = []
        self._idempotent: dict[int, int] = {}  # by fingerprint: jobs that ended while unresolved
        self.locks = LockOrder()
        self._alarms: dict[tuple[str, str], Alarm] = {}

        # What the changes so far imply. `commit` works these off first.
        self.ended_parents: dict[int, str] = {}  # their dependants go on, or are cancelled
        self.ended_children: list[Ending] = []  # some may be a workflow's steps
        self.cancelled_waiters: dict[int, int] = {}  # each with the child to go on from
        self.released: Counter[str] = Counter()  # units, by gate
        self.charges: list[Demand] = []
        self.left_line: Counter[str] = Counter()
        self.parked: Counter[str] = Counter()  # the change in the number of jobs that a gate holds
        self.capacities: dict[str, int] = {}  # for gates that have none yet
        self.gates_to_review: set[str] = set()
        self.applicants: dict[int, tuple[Sequence[Demand], int]] = {}
        self.came_from: dict[int, str] = {}  # the gate that an applicant was promoted at

        self.snoozed: list[JobState] = []  # parked, but not yet stored in their lines
        self.corrections: list[Charge] = []  # of earlier charges, up or down
        self.order_keys: set[str] = set()  # whose turns may have to be passed
        self.turns_ended: set[int] = set()
        # For the caller.
        self.overrides: dict[str, int] = {}
        self.admitted: dict[int, JobState] = {}
        self.unfinished_parents: dict[int, str] = {}
        self.unfinished_workflows: dict[int, int] = {}  # cancelled, with children still to cancel
        self.unmetered: list[tuple[str, str, OutcomeKind]] = []
        self.made_ready: list[int] = []
        self.revived: dict[int, str] = {}  # with the status that each had

    @property
    def has_loaded_jobs(self) -> bool:
        """Those that it has since discarded count too."""
        return bool(self._as_loaded)

    def track(self, loaded: Iterable[JobState]) -> list[JobState]:
        """Return these jobs as this transaction has changed them, without those it has ended."""
        tracked = []
        for job in loaded:
            if job.id not in self.jobs:
                self.jobs[job.id], self._as_loaded[job.id] = job, replace(job)
            if job.id not in self.endings:
                tracked.append(self.jobs[job.id])
        return tracked

    async def load(self, ids: Collection[int], *, skip_locked: bool = False) -> dict[int, JobState]:
        """Lock and return those of these jobs that are unfinished."""
        if new := sorted({*ids} - self.jobs.keys()):
            in_order = self.locks.next(Rank.OTHER_JOBS)
            if_locked = IfLocked.SKIP if skip_locked else in_order
            self.track(await self.tx.load(among("id", new), if_locked=if_locked))
        return {id: self.jobs[id] for id in ids if id in self.jobs and id not in self.endings}

    async def lock_workflows(self, ids: Collection[int]) -> list[WorkflowRow]:
        if not ids:
            return []
        if_locked = self.locks.next(Rank.WORKFLOWS)
        return await self.tx.lock(WorkflowRow, among("id", ids), if_locked=if_locked)

    async def statuses(self, ids: Collection[int]) -> dict[int, str]:
        """Return the status of each of these jobs that exists."""
        known = {id: self.jobs[id].status for id in ids if id in self.jobs}
        if rest := {*ids} - known.keys():
            known.update((job.id, job.status) for job in await self.tx.summaries(rest))
        return known

    def start(self, job: JobState, max_attempts: int, holds: str | None) -> None:
        job.holds = holds
        job.status = JobStatus.PROCESSING.value
        job.attempts += 1
        job.max_attempts = max_attempts
        job.started_at = self.now
        self.admitted[job.id] = job

    def requeue(self, job: JobState, stage: Stage, due_at: float | None = None) -> None:
        """Take the job from its worker, if it has one, and leave it pending."""
        self._end_run(job)
        job.status = JobStatus.PENDING.value
        job.worker_id = job.token = None
        if due_at is not None:
            job.due_at = due_at
        is_due = stage is Stage.SCHEDULED and job.due_at <= self.now and not job.blockers
        job.stage = Stage.READY.value if is_due else stage.value
        if stage is Stage.ORDERED and job.order_key is not None:
            self.order_keys.add(job.order_key)

    def park(self, job: JobState, demand: Demand) -> None:
        self.requeue(job, Stage.PARKED)
        job.gate, job.need, job.gated = demand.gate, demand.need, True

    def refund(self, job: JobState) -> None:
        if job.status == JobStatus.PROCESSING:
            job.attempts -= 1

    def unblock(self, job: JobState, count: int = 1) -> None:
        job.blockers = max(job.blockers - count, 0)
        if not job.blockers and job.stage == Stage.WAITING:
            self.requeue(job, Stage.READY, self.now)

    def leave_line(self, job: JobState) -> None:
        if job.gate is not None:
            if is_limit(job.gate):
                self.left_line[job.gate] += 1
                self.parked[job.gate] -= job.stage == Stage.PARKED
            job.gate = job.need = job.promoted_at = None

    def end(
        self, job: JobState, status: str, result: str | None = None, note: str | None = None
    ) -> None:
        if job.stage == Stage.UNRESOLVED and (job.need or "").startswith(PURGED):
            self._idempotent.setdefault(int(str(job.need).split()[1]), job.id)
        self._end_run(job)
        self.leave_line(job)
        job.status = str(status)
        ending = Ending(
            job.id, job.status, job.attempts, job.max_attempts, job.crashes, result, note
        )
        self.endings[job.id] = ending
        if status == JobStatus.CANCELLED or (job.watched and status == JobStatus.COMPLETED):
            self.ended_parents[job.id] = status
        if job.watched and job.parent_id is not None:
            self.ended_children.append(ending)
        if job.order_key is not None:
            is_buried = status == JobStatus.BURIED
            if not is_buried or read_options_leniently(job.options).on_burial == "skip":
                self.end_turn(job.id, job.order_key)

    def end_turn(self, job_id: int, order_key: str) -> None:
        """Let the next job of its key go on, if this one has the turn."""
        self.turns_ended.add(job_id)
        self.order_keys.add(order_key)

    def has_expired(self, job: JobState) -> bool:
        return job.expires_at is not None and job.expires_at <= self.now

    async def discard(self, jobs: Sequence[JobState]) -> None:
        """Delete pending jobs, as if they had never been dispatched."""
        for job in jobs:
            del self.jobs[job.id]
            self.count(job.queue, job.handler, job.status, -1)
        await self.tx.take(JobState, among("id", [job.id for job in jobs]))

    def cancel(self, job: JobState, note: str | None = None) -> None:
        if job.status == JobStatus.PENDING:
            if job.need == RACING or (job.blockers and job.stage == Stage.WAITING):
                self.cancelled_waiters[job.id] = 0
            self.end(job, JobStatus.CANCELLED, note=note)
        elif job.status == JobStatus.PROCESSING:
            # It keeps its slots, and stays out of history, until its handler has stopped.
            job.status = JobStatus.CANCELLED.value
            job.watched = True
            self.ended_parents[job.id] = JobStatus.CANCELLED
            self._notify(NoticeKind.CANCEL, job, job.handler, job.worker_id or NOBODY)

    def interrupt(self, job: JobState) -> None:
        """Have a running workflow's worker give it back, so that it wakes to its cancellation."""
        self._notify(NoticeKind.GRACEFUL_CANCEL, job, job.handler, job.worker_id or NOBODY)

    def record_failure(self, job: JobState, error: ErrorText, attempt: int) -> None:
        slot = attempt % MAX_ERRORS
        self._failures[job.id, slot] = Failure(
            job.id, slot, attempt, self.now, error.type, error.message, error.traceback
        )

    async def last_failures(self, ids: Collection[int]) -> dict[int, Failure]:
        failures = {failure.job_id: failure for failure in self._failures.values()}
        return await last_failures(self.tx, {*ids} - failures.keys()) | failures

    def meter(self, job: JobState, outcome: OutcomeKind) -> None:
        """Count in the metrics an attempt whose end no worker saw."""
        self.unmetered.append((job.queue, job.handler, outcome))

    def bury(self, job: JobState, error: ErrorText, *, has_hook: bool, worker_id: int) -> None:
        """`worker_id` is the worker that should run the hooks, or `NOBODY` if any may."""
        self.end(job, JobStatus.BURIED, note=str(error))
        if has_hook:
            self._notify(NoticeKind.FAILED, job, job.handler, worker_id)
        if catch := read_options_leniently(job.options).catch:
            self._notify(NoticeKind.CATCH, job, catch, worker_id)

    def set_alarm(self, kind: AlarmKind, subject: str, due_at: float, from_id: int = 0) -> None:
        self._alarms[kind.value, subject] = Alarm(kind.value, subject, due_at, from_id)

    def count(self, queue: str, handler: str, status: str, change: int) -> None:
        self._counts[queue, handler][status] += change

    def announce_ready(self, job: JobState | Head) -> None:
        self.tx.announce(job.queue)
        self.made_ready.append(job.id)

    async def write(self) -> None:
        changed, moves, collected = [], [], []
        for job in self.jobs.values():
            before = self._as_loaded[job.id]
            if job.status != before.status:
                moves.append((job.queue, job.handler, before.status, job.status))
            stops_waiting = job.stage != before.stage or job.id in self.endings
            if before.stage in _COLLECTING and stops_waiting and collected_field(job.options):
                collected.append(job.id)
            if job.id in self.endings:
                continue
            if job != before:
                changed.append(job)
            if job.stage == Stage.READY and job.worker_id is None:
                # Even if it was ready before: a claim may have passed over it while we had it.
                self.announce_ready(job)
            elif job.stage == Stage.SCHEDULED:
                self.tx.announce(TIMERS)
        for (queue, handler, left, entered), count in Counter(moves).items():
            self.count(queue, handler, left, -count)
            self.count(queue, handler, entered, count)
        if self._idempotent:
            await remember_ended(self.tx, self._idempotent)
        await join_parts(self.tx, collected)
        if changed:
            await self.tx.save(changed)
        if self.endings:
            await self.tx.archive(list(self.endings.values()))
        await self.tx.put([_tally(*kind, counts) for kind, counts in self._counts.items()])
        await self.tx.put(list(self._failures.values()))
        await self.tx.put(self._notices)
        await self.tx.put(list(self._alarms.values()))
        if self._notices or self._alarms:
            self.tx.announce(TIMERS)

    def _end_run(self, job: JobState) -> None:
        if job.holds is not None:
            self.released.update(read_holds(job.holds))
            job.holds = None

    def _notify(self, kind: NoticeKind, job: JobState, handler: str, worker_id: int) -> None:
        self._notices.append(Notice(new_id(), kind.value, job.id, handler, worker_id))


def _tally(queue: str, handler: str, counts: Counter[str]) -> Tally:
    return Tally(queue, handler, *(counts[status] for status in Tally.__struct_fields__[2:]))
