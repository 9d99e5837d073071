"""A worker's services: wired together, started and halted."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Any

import anyio

from queuety_async.runtime import Database, Runtime
from queuety_async.storage.protocol import ANYTHING, TIMERS
from queuety_async.transitions.reports import Failed, Report
from queuety_async.transitions.unit import NOBODY
from queuety_async.transitions.worker_info import WorkerInfo
from queuety_async.worker.attempt import Attempt, Interruption
from queuety_async.worker.heartbeat import Heartbeat
from queuety_async.worker.maintenance.maintainer import Maintainer
from queuety_async.worker.maintenance.pruner import Pruner
from queuety_async.worker.maintenance.reconciler import Reconciler
from queuety_async.worker.membership import Membership
from queuety_async.worker.notices import Notices
from queuety_async.worker.poller import Poller
from queuety_async.worker.router import Router
from queuety_async.worker.scheduler import Scheduler
from queuety_async.worker.service import log

_GLANCE = 0.02


class Services:
    def __init__(self, runtime: Runtime, database: Database, info: WorkerInfo, state: Any) -> None:
        self.runtime = runtime
        self.database = database
        self.on_error: Callable[[BaseException], None] | None = None
        self.recovers_at_once = False
        self._tasks: list[asyncio.Task[None]] = []
        settings = runtime.settings
        self.member = member = Membership(runtime, database, info, self._joined)
        router = Router(
            runtime,
            database,
            member,
            state,
            raised=self._raised,
            retimed=lambda: self.poller.hear(TIMERS),
            is_ending=self._is_ending,
        )
        self.slots, self.runner = router.slots, router.runner
        self.fetcher, self.completer = fetcher, completer = router.fetcher, router.completer
        self.notices = Notices(
            runtime, database, member, state, self._cancel, self.slots.emptied.set, self._is_ending
        )
        self.scheduler = Scheduler(runtime, database, lambda: self.poller.wake())
        self.poller: Poller = Poller(
            database,
            settings.poll_interval,
            member,
            fetcher,
            completer,
            self.notices,
            self.scheduler,
        )
        self.heartbeat = Heartbeat(
            database.storage, settings.stale_timeout, member, self.runner.running, self._lease_lost
        )
        self.reconciler = Reconciler(runtime, database, member, completer, state)
        self.pruner = Pruner(runtime, database)
        self.maintainer = Maintainer(
            runtime, database, member, self.reconciler, self.pruner, self._may_recover
        )

    @property
    def is_idle(self) -> bool:
        return not (self.slots.held or self.notices.hooks or self.fetcher.under_way)

    def start(self) -> None:
        # anyio's task group stays inside this one task, whichever tasks enter and leave.
        self._tasks.append(asyncio.create_task(self._run(), context=Context()))

    async def restart_if_cancelled(self) -> None:
        """As `asyncio.run` ends it cancels every task, but there are outcomes still to write."""
        if self._tasks[-1].cancelling():
            await asyncio.wait(self._tasks)
            self.runner.release_unbegun()
            self.start()

    async def halt(self, patience: float) -> None:
        """Cancel the services, and the hooks that they have started."""
        tasks = [*self._tasks, *self.notices.hooks.values()]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=patience)
        await self.runner.workflows.close()

    async def until(self, condition: Callable[[], bool], patience: float = math.inf) -> None:
        """Wait for a condition. Becoming idle is noticed at once, and anything else soon."""
        deadline = time.monotonic() + patience
        while not condition() and time.monotonic() < deadline:
            self.slots.emptied.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(_GLANCE):
                    await self.slots.emptied.wait()

    async def _run(self) -> None:
        async with anyio.create_task_group() as tasks:
            for _ in range(self.database.storage.lanes):
                tasks.start_soon(self.fetcher.run)
            for service in (
                self.runner.deadlines,
                self.completer,
                self.notices,
                self.scheduler,
                self.poller,
                self.maintainer,
                self.reconciler,
                self.pruner,
            ):
                tasks.start_soon(service.run)
            for first in (self.fetcher, self.completer, self.poller, self.maintainer):
                first.wake()

    def _raised(self, attempt: Attempt, outcome: Report, error: BaseException) -> None:
        if isinstance(outcome, Failed) and outcome.retry_in is None:
            self.notices.remember(attempt, error)
        if self.on_error is not None:
            self.on_error(error)

    def _cancel(self, job_ids: set[int]) -> None:
        attempts = [attempt for attempt in self.slots.held if attempt.row.id in job_ids]
        self.runner.interrupt(attempts, Interruption.CANCELLED)

    def _is_ending(self) -> bool:
        return any(task.cancelling() for task in self._tasks)

    def _joined(self) -> None:
        self.poller.hear(ANYTHING)
        if self.notices.hooks:
            self.notices.wake()

    def _may_recover(self) -> bool:
        return self.recovers_at_once or self.heartbeat.may_judge_others

    def _lease_lost(self, worker_id: int) -> None:
        if self.member.id == worker_id:
            log.error("this worker was silent for too long and has lost its jobs; it starts afresh")
            self.member.id = NOBODY
            self.runner.interrupt(self.slots.held, Interruption.LEASE_LOST)
            self.maintainer.wake()
