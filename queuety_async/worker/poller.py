"""Turns wake-ups and the passing of time into work for the other services.

It also polls, so that a lost wake-up delays a job by one `poll_interval` at most.
"""

import math
from typing import NamedTuple

from queuety_async.limits.demands import UNRESOLVED
from queuety_async.runtime import Database
from queuety_async.storage.jobs import JobState
from queuety_async.storage.protocol import ANYTHING, OUTPUT, TIMERS, Transaction
from queuety_async.storage.records import Gate, Notice, among, at_most
from queuety_async.transitions.worker_info import ALL_QUEUES, WorkerInfo
from queuety_async.worker.fetcher import Fetcher
from queuety_async.worker.notices import Notices
from queuety_async.worker.promoter import GATES_AT_ONCE, Promoter
from queuety_async.worker.scheduler import Scheduler
from queuety_async.worker.service import Service
from queuety_async.worker.stager import Stager


class _View(NamedTuple):
    now: float
    next_due: float | None
    next_saved_tick: float | None
    gates: list[Gate]  # whose reviews are due
    has_unresolved: bool
    notices: list[Notice]
    queues: list[str]


class Poller(Service):
    def __init__(
        self,
        database: Database,
        poll_interval: float,
        info: WorkerInfo,
        fetcher: Fetcher,
        stager: Stager,
        promoter: Promoter,
        notices: Notices,
        scheduler: Scheduler,
    ) -> None:
        super().__init__()
        self._database = database
        self._poll_interval = poll_interval
        self._info = info
        self._serves_all = ALL_QUEUES in info.queues
        self._fetcher = fetcher
        self._stager = stager
        self._promoter = promoter
        self._notices = notices
        self._scheduler = scheduler
        self._queues: set[str] = set()  # what "*" stands for
        self._next_poll = self._rested = 0.0
        self._last_now = math.inf

    def hear(self, topic: str) -> None:
        if topic.startswith(OUTPUT):
            return
        if topic in (TIMERS, ANYTHING):
            self.wake_in(self._rested - self._loop.time())
        elif self._serves_all and topic not in self._queues:
            self._set_queues(self._queues | {topic})
        if topic == ANYTHING or (topic != TIMERS and self._info.serves(topic)):
            self._fetcher.look_for_jobs()

    async def step(self) -> None:
        began, known_queues = self._loop.time(), self._queues
        view = await self._database.storage.read(self._look)
        # Under a storm of wake-ups, looking takes a fifth of the time at most.
        self._rested = self._loop.time() + min(4 * (self._loop.time() - began), 0.02)
        if self._serves_all:
            # A queue that has just run dry is kept until the next poll: it may well be used again.
            dropped = set() if began < self._next_poll else known_queues
            self._set_queues((self._queues - dropped) | {*view.queues})
        if began >= self._next_poll:
            self._next_poll = began + self._poll_interval
            self._fetcher.look_for_jobs()
        self.wake_in(self._next_poll - self._loop.time())
        self._notices.receive(view.notices)
        if view.gates:
            self._promoter.review((gate.name for gate in view.gates), timed=True)
        if view.has_unresolved:
            self._stager.something_is_unresolved()
        # The clock has stepped back: before our start, or even from a time that no poll has seen.
        if view.now < max(self._last_now, self._scheduler.last_now):
            self._scheduler.wake()
        self._last_now = view.now
        for due_at, act in (
            (view.next_due, self._stager.something_is_due),
            (self._scheduler.next_tick, self._scheduler.wake),
            (view.next_saved_tick, self._scheduler.wake),
        ):
            if due_at is not None and due_at <= view.now:
                act()
            elif due_at is not None:
                self.wake_in(due_at - view.now)

    def _set_queues(self, queues: set[str]) -> None:
        if queues != self._queues:
            self._queues = queues
            self._fetcher.set_other_queues(sorted(queues))

    async def _look(self, tx: Transaction) -> _View:
        queues = list(await tx.ready_queues()) if self._serves_all else []
        notices, next_due = await self._notices.find(tx), await tx.next_due()
        unresolved = await tx.find(JobState, among("gate", [UNRESOLVED]), limit=1)
        now, gates = await tx.now(), []
        if next_due is not None and next_due <= now:
            gates = await tx.find(Gate, at_most("review_at", now), limit=GATES_AT_ONCE)
        next_tick = await self._scheduler.next_saved_tick(tx)
        return _View(now, next_due, next_tick, gates, bool(unresolved), notices, queues)
