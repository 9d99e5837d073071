"""Turns wake-ups and the passing of time into work for the other services.

It also polls, so that a lost wake-up delays a job by one `poll_interval` at most.
"""

from typing import NamedTuple

from queuety_async.runtime import Database
from queuety_async.storage.protocol import ANYTHING, TIMERS, Transaction
from queuety_async.storage.records import Notice
from queuety_async.transitions.worker_info import ALL_QUEUES
from queuety_async.worker.completer import Completer
from queuety_async.worker.fetcher import Fetcher
from queuety_async.worker.membership import Membership
from queuety_async.worker.notices import Notices
from queuety_async.worker.scheduler import Scheduler
from queuety_async.worker.service import Service


class _View(NamedTuple):
    now: float
    next_due: float | None
    notices: list[Notice]
    queues: list[str]


class Poller(Service):
    def __init__(
        self,
        database: Database,
        poll_interval: float,
        member: Membership,
        fetcher: Fetcher,
        completer: Completer,
        notices: Notices,
        scheduler: Scheduler,
    ) -> None:
        super().__init__()
        self._database = database
        self._poll_interval = poll_interval
        self._info = member.info
        self._serves_all = ALL_QUEUES in member.info.queues
        self._fetcher = fetcher
        self._completer = completer
        self._notices = notices
        self._scheduler = scheduler
        self._next_poll = self._rested = 0.0

    def hear(self, topic: str) -> None:
        if topic in (TIMERS, ANYTHING):
            self.wake_in(self._rested - self._loop.time())
        elif self._serves_all and topic not in self._fetcher.other_queues:
            self._fetcher.other_queues.append(topic)
        if topic == ANYTHING or (topic != TIMERS and self._info.serves(topic)):
            self._fetcher.look_for_jobs()

    async def step(self) -> None:
        began = self._loop.time()
        known_queues = set(self._fetcher.other_queues)
        view = await self._database.storage.read(self._look)
        # Under a storm of wake-ups, looking takes a fifth of the time at most.
        self._rested = self._loop.time() + min(4 * (self._loop.time() - began), 0.02)
        if self._serves_all:
            heard_since = set(self._fetcher.other_queues) - known_queues
            # A queue that has just run dry is kept until the next poll: it may well be used again.
            kept = known_queues if began < self._next_poll else set()
            if (queues := {*view.queues} | heard_since | kept) != {*self._fetcher.other_queues}:
                self._fetcher.other_queues = sorted(queues)
                self._fetcher.look_for_jobs()
        if began >= self._next_poll:
            self._next_poll = began + self._poll_interval
            self._fetcher.look_for_jobs()
        self.wake_in(self._next_poll - self._loop.time())
        self._notices.receive(view.notices)
        for due_at, act in (
            (view.next_due, self._completer.something_is_due),
            (self._scheduler.next_tick, self._scheduler.wake),
        ):
            if due_at is not None and due_at <= view.now:
                act()
            elif due_at is not None:
                self.wake_in(due_at - view.now)

    async def _look(self, tx: Transaction) -> _View:
        queues = list(await tx.ready_queues()) if self._serves_all else []
        notices, next_due = await self._notices.find(tx), await tx.next_due()
        return _View(await tx.now(), next_due, notices, queues)
