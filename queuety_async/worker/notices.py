"""Acts on notices: stops cancelled jobs, and starts the hooks of buried ones.

A burial leaves its notice in the same commit, and the notice stays until the hook has run. So
the hook runs at least once, even if its worker dies first.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from contextvars import Context
from functools import partial

from queuety_async.definitions.control import Unfit
from queuety_async.definitions.options import read_options_leniently
from queuety_async.runtime import Database, Runtime
from queuety_async.storage.protocol import TIMERS, Mutex, Transaction
from queuety_async.storage.records import Notice, among
from queuety_async.transitions.unit import NOBODY, STOPPING_NOTICES, NoticeKind
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.hooks import run_hook
from queuety_async.worker.membership import Membership
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import Service, log

_AT_ONCE = 100
_REMEMBERED_ERRORS = 2000


class Notices(Service):
    def __init__(
        self,
        runtime: Runtime,
        database: Database,
        member: Membership,
        state: object,
        routes: Routes,
    ) -> None:
        super().__init__()
        self.handled = 0
        self.hooks: dict[int, asyncio.Task[None]] = {}
        self._runtime = runtime
        self._database = database
        self._member = member
        self._state = state
        self._routes = routes
        self._errors: OrderedDict[tuple[int, str], BaseException] = OrderedDict()
        self._finished: list[int] = []
        self._unfit: set[int] = set()  # hooks whose payloads need other code

    @property
    def expected(self) -> bool:
        """Whether this worker has buried jobs whose hooks it has not started."""
        return bool(self._errors)

    def remember(self, attempt: Attempt, error: BaseException) -> None:
        """Keep the exception that is burying a job, and so its frames, until its hooks start."""
        if attempt.definition.has_failed_hook:
            self._errors[attempt.id, NoticeKind.FAILED] = error
        if read_options_leniently(attempt.row.options).catch:
            self._errors[attempt.id, NoticeKind.CATCH] = error
        while len(self._errors) > _REMEMBERED_ERRORS:
            self._errors.popitem(last=False)

    async def find(self, tx: Transaction) -> list[Notice]:
        if (worker_id := self._member.id) == NOBODY:
            return []
        notices = await tx.find(Notice, among("worker_id", [worker_id]), limit=10_000)
        if (room := _AT_ONCE - len(notices)) > 0:
            unowned = among("worker_id", [NOBODY]), among("handler", self._member.knows())
            found = await tx.find(Notice, *unowned, limit=room + len(self._unfit))
            notices += (notice for notice in found if notice.id not in self._unfit)
        return notices

    def receive(self, notices: Sequence[Notice]) -> None:
        if any(notice.id not in self.hooks for notice in notices):
            self.wake()

    async def step(self) -> None:
        finished = self._finished[:]
        if self._member.id == NOBODY:
            return
        notices = await self._database.write(partial(self._take, finished=finished), Mutex.NOTICES)
        del self._finished[: len(finished)]
        for notice_id in finished:
            self.hooks.pop(notice_id, None)
        if finished and not self.hooks:
            self._routes.hooks_done()
        cancels = [notice for notice in notices if notice.kind in STOPPING_NOTICES]
        plain = {notice.job_id for notice in cancels if notice.kind == NoticeKind.CANCEL}
        self._routes.cancelled(plain, {notice.job_id for notice in cancels} - plain)
        self._finished += (notice.id for notice in cancels)
        for notice in notices:
            is_new = notice.kind not in STOPPING_NOTICES and notice.id not in self.hooks
            if is_new and len(self.hooks) < _AT_ONCE:
                self._start(notice)
        if self._finished:
            self.wake()

    async def _take(self, tx: Transaction, finished: Sequence[int]) -> list[Notice]:
        await tx.take(Notice, among("id", finished))
        known, notices, moved = set(self._member.knows()), [], []
        for notice in await self.find(tx):
            can_run = notice.handler in known and notice.id not in self._unfit
            if not can_run and notice.kind not in STOPPING_NOTICES:
                notice.worker_id = NOBODY
                notice.tries = max(notice.tries - (notice.id in self._unfit), 0)
                moved.append(notice)
                continue
            if notice.worker_id == NOBODY:
                notice.worker_id, notice.tries = self._member.id, notice.tries + 1
                moved.append(notice)
            notices.append(notice)
        await tx.put(moved)
        if any(notice.worker_id == NOBODY for notice in moved):
            tx.announce(TIMERS)
        return notices

    def _start(self, notice: Notice) -> None:
        def forget_if_cancelled(task: asyncio.Task[None]) -> None:
            if task.cancelled():
                self.hooks.pop(notice.id, None)

        self.handled += 1
        cause = self._errors.pop((notice.job_id, notice.kind), None)
        run = self._run(notice, None if notice.tries else cause)
        self.hooks[notice.id] = asyncio.create_task(run, context=Context())
        self.hooks[notice.id].add_done_callback(forget_if_cancelled)

    async def _run(self, notice: Notice, cause: BaseException | None) -> None:
        fields = {"job_id": notice.job_id, "handler": notice.handler}
        try:
            await run_hook(self._runtime, self._database, self._state, notice, cause)
        except Unfit as unfit:
            news = "the failed hook of job %d waits for a worker %s"
            log.warning(news, notice.job_id, unfit.wanted, extra=fields)
            self._unfit.add(notice.id)
            del self.hooks[notice.id]
            return self.wake()
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) and self._routes.is_ending:
                raise  # the worker is stopping, and another will run it
            log.exception("the %s hook of job %d raised", notice.kind, notice.job_id, extra=fields)
            self._routes.hook_failed(error)
        self._finished.append(notice.id)
        self.wake()
