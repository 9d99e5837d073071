"""The hot loop: each exchange writes completions, starts reserved jobs and claims more."""

import asyncio
import itertools
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from queuety_async.errors import Contended
from queuety_async.runtime import Database
from queuety_async.settings import Settings
from queuety_async.storage.jobs import Claim, ClaimedJob, Exchanged
from queuety_async.transitions.reports import Completed
from queuety_async.transitions.worker_info import ALL_QUEUES
from queuety_async.worker.admissions import admissions_for, start_request
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.bookmark import Bookmark
from queuety_async.worker.membership import Membership
from queuety_async.worker.quarantine import Quarantine
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import Service
from queuety_async.worker.slots import Slots

Done = list[tuple[Attempt, Completed]]

#: The payloads and results that one commit claims or moves, unless it is of a single job.
BATCH_BYTES = 8 * 1024 * 1024
_MIN_BATCH = 20  # an exchange costs about as much as this many jobs, so fewer are not split
_MAX_BATCH = 500
_BEGUN_AT_ONCE = 50
_AVOID_FOR = 1.0


class Fetcher(Service):
    def __init__(
        self,
        database: Database,
        settings: Settings,
        member: Membership,
        slots: Slots,
        quarantine: Quarantine,
        routes: Routes,
    ) -> None:
        super().__init__()
        self.claiming = True
        self.claimed = 0
        self.under_way = 0
        self._other_queues: list[str] = []  # what "*" stands for at the moment
        self._database = database
        self._budgeted = list(settings.queue_cost_budgets)
        self._member = member
        self._slots = slots
        self._quarantine = quarantine
        self._routes = routes
        self._tokens = itertools.count(1)
        self._done: Done = []
        self._starting: list[Attempt] = []
        self._promised = 0  # slots that the exchanges under way will fill, less those they free
        self._maybe_ready = True
        share = -(-slots.concurrency // database.storage.lanes)
        self._full_batch = min(max(share, _MIN_BATCH), _MAX_BATCH)
        self._batch = self._full_batch
        self._bookmark = Bookmark()
        self._no_claim_before = 0.0
        self._avoided: dict[str, float] = {}
        self._resolving = asyncio.Lock()
        self._answered = asyncio.Event()

    @property
    def may_claim(self) -> bool:
        return self.claiming and self._member.has_lease and not self._quarantine.is_exclusive

    def look_for_jobs(self) -> None:
        self._maybe_ready = True
        self.wake()

    def rewind(self, job_id: int = 1) -> None:
        """Some jobs have become ready, and none of them is older than this one."""
        self._bookmark.rewind(job_id)
        self.look_for_jobs()

    def stop_claiming(self) -> None:
        self.claiming = False

    def set_other_queues(self, queues: list[str]) -> None:
        self._other_queues = queues
        self.look_for_jobs()

    def avoid(self, handlers: Iterable[str]) -> None:
        self._avoided.update(dict.fromkeys(handlers, time.monotonic() + _AVOID_FOR))

    def complete(self, attempt: Attempt, report: Completed) -> None:
        if not self._done:
            self.wake()
        self._done.append((attempt, report))

    def request_start(self, attempt: Attempt) -> None:
        if not self._starting:
            self.wake()
        self._starting.append(attempt)

    async def next_answer(self, patience: float) -> None:
        """Wait a moment for an exchange that is under way, if there is one."""
        if self.under_way:
            self._answered.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await self._answered.wait()

    async def step(self) -> None:
        if self._member.in_doubt:
            await self._resolve_doubt()
            if self._member.in_doubt:
                return
        waiting = max(len(self._done), len(self._starting), self._slots.room(0) - self._promised)
        if self.under_way and waiting < min(_MIN_BATCH, self._batch):
            return  # the exchange under way will bring more, and wakes this service again
        done, starting = self._take_done(), self._take_starting()
        claim = self._next_claim(len(done))
        if not (done or starting or claim.limit):
            return
        promised = claim.limit - len(done)
        self._promised += promised
        self.under_way += 1
        if (
            self._done
            or self._starting
            or (self._maybe_ready and self._slots.room(0) > self._promised)
        ):
            self.wake()  # for the other lane
        began = time.monotonic()
        claimed: Sequence[ClaimedJob] = ()
        try:
            completed = {report.job_id: report.result for _, report in done}
            admissions = admissions_for([a for a, _ in done if a.policy.holds], starting)
            answer = await self._database.storage.exchange(completed, claim, admissions)
            claimed = answer.claimed
            if claim.avoid and len(claimed) < claim.limit:
                self._no_claim_before = began + min(5 * (time.monotonic() - began), 1)
        except Contended:
            # Nothing was written. The completer will find the job that needs the lock.
            answer = Exchanged(list(completed), ())
            self.look_for_jobs()
        except BaseException:
            # A completion may be the cause. If it stayed here, it would fail every later exchange.
            for attempt, report in done:
                self._routes.to_completer(attempt, report)
            self._leave_to_completer(starting)
            self._maybe_ready = True
            if claim.limit or starting:
                self._member.doubt()
            self._batch = max(self._batch // 2, 1)  # in case it was too much to carry in time
            raise
        finally:
            self._promised -= promised
            self.under_way -= 1
            self._answered.set()
            if claim.limit:
                self._after_claiming(claim, claimed, began)
        self._batch = min(self._batch * 2, self._full_batch)
        if answer.to_review:
            self._routes.review_gates(answer.to_review)
        self._after_completing(done, answer.refused)
        self._after_starting(starting, answer.started)
        attempts = self._routes.claimed(claimed, claim)
        self._wake_if_there_is_more()
        await self._begin(attempts)

    async def _begin(self, attempts: list[Attempt]) -> None:
        """A large claim is begun in parts, and the event loop runs other tasks after each.

        So the application's own tasks are not kept waiting, and brief jobs end before enough of
        them pile up to set off the garbage collector.
        """
        if len(attempts) <= _BEGUN_AT_ONCE:
            return self._routes.begin(attempts)
        remaining = iter(attempts)
        try:
            for part in itertools.batched(remaining, _BEGUN_AT_ONCE, strict=False):
                self._routes.begin(part)
                await asyncio.sleep(0)
        finally:
            self._routes.begin(remaining)

    def _take_done(self) -> Done:
        # An exchange is fenced by the worker's id alone, which is new after a lost lease.
        worker_id = self._member.id
        if stale := [pair for pair in self._done if pair[0].worker_id != worker_id]:
            self._done = [pair for pair in self._done if pair[0].worker_id == worker_id]
            for attempt, report in stale:
                self._routes.to_completer(attempt, report)
        done, size = self._done[: self._batch], 0
        for count, (attempt, report) in enumerate(done, 1):
            if (size := size + len(attempt.row.payload) + len(report.result or "")) > BATCH_BYTES:
                del done[count:]
                break
        del self._done[: len(done)]
        return done

    def _take_starting(self) -> list[Attempt]:
        starting, self._starting = self._starting[: self._batch], self._starting[self._batch :]
        worker_id = self._member.id
        self._leave_to_completer(attempt for attempt in starting if attempt.worker_id != worker_id)
        return [attempt for attempt in starting if attempt.worker_id == worker_id]

    def _next_claim(self, leaving: int) -> Claim:
        member = self._member
        limit = 0
        avoided = self._slots.pools.avoided if self._slots.pools.in_use else []
        # Claims that skip a full pool's handlers are slow, so pause after one that came back short.
        if avoided and (rest := self._no_claim_before - time.monotonic()) > 0:
            self.wake_in(rest)
        elif self.may_claim and (self._maybe_ready or (leaving and not avoided)):
            limit = max(min(self._slots.room(leaving) - self._promised, self._batch), 0)
        claim = Claim(member.id, member.epoch, next(self._tokens), limit, (), ())
        if not limit:
            return claim
        claim.queues, claim.plain, claim.budgeted = (
            self._queues(),
            member.plain.names,
            self._budgeted,
        )
        claim.max_bytes = BATCH_BYTES
        now = time.monotonic()
        self._bookmark.begin_claim(claim, now)
        if claim.bookmark is None:
            self._maybe_ready = False
        if self._avoided:
            self._avoided = {name: until for name, until in self._avoided.items() if until > now}
        claim.avoid = [*self._avoided, *avoided]
        claim.max_crashes = self._quarantine.max_crashes
        return claim

    def _queues(self) -> Sequence[str]:
        named = self._member.info.queues
        if ALL_QUEUES not in named:
            return named
        # Those that "*" stands for take turns, as none was put before another.
        self._other_queues = self._other_queues[1:] + self._other_queues[:1]
        others = [queue for queue in self._other_queues if queue not in named]
        return [queue for name in named for queue in (others if name == ALL_QUEUES else [name])]

    def _after_completing(self, done: Done, refused: Sequence[int]) -> None:
        if refused:
            ids = set(refused)
            for attempt, outcome in done:
                if outcome.job_id in ids:
                    self._routes.to_completer(attempt, outcome)
            done = [(attempt, outcome) for attempt, outcome in done if outcome.job_id not in ids]
        self._slots.free([attempt for attempt, _ in done])
        self._database.endings.hint(outcome.job_id for _, outcome in done)

    def _after_starting(self, starting: list[Attempt], started: Sequence[int]) -> None:
        ids = set(started)
        for attempt in starting:
            if attempt.row.id in ids:
                attempt.row.attempts += 1
                self._routes.admitted(attempt)
            else:
                self._leave_to_completer([attempt])

    def _leave_to_completer(self, starting: Iterable[Attempt]) -> None:
        for attempt in starting:
            self._routes.to_completer(attempt, start_request(attempt))

    def _after_claiming(self, claim: Claim, jobs: Sequence[ClaimedJob], began: float) -> None:
        self.claimed += len(jobs)
        is_full = len(jobs) == claim.limit or _payload_bytes(jobs) >= claim.max_bytes
        self._bookmark.end_claim(claim, jobs if is_full else (), began, time.monotonic())
        self._maybe_ready |= is_full or claim.bookmark is not None

    def _wake_if_there_is_more(self) -> None:
        has_room = self._slots.room(0) > self._promised
        if (
            self._done
            or self._starting
            or self._member.in_doubt
            or (self._maybe_ready and has_room and self.may_claim)
        ):
            self.wake()

    async def _resolve_doubt(self) -> None:
        """Only while no exchange is under way; the last one to end comes back here."""
        async with self._resolving:
            if self._member.in_doubt and not self.under_way:
                held = {(attempt.id, attempt.token) for attempt in self._slots.held}
                await self._member.resolve_doubt(held)
                self.rewind()


def _payload_bytes(jobs: Iterable[ClaimedJob]) -> int:
    """Return the most that a backend may have counted for them."""
    return sum(len(job.payload) * (1 if job.payload.isascii() else 4) for job in jobs)
