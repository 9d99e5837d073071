"""A worker's lease, and what it tells the others that it can run."""

import asyncio
import os
import socket
from collections.abc import Collection

import msgspec

from queuety_async.definitions.catalog import FAILURE_HANDLERS, JOB_CLASSES
from queuety_async.definitions.policy import declares_limits
from queuety_async.runtime import Database, Runtime
from queuety_async.storage.records import Lease, among
from queuety_async.transitions.commit import commit
from queuety_async.transitions.recovery import hand_on_notices, release_strays, take_back
from queuety_async.transitions.unit import NOBODY, UnitOfWork, new_id
from queuety_async.transitions.worker_info import WorkerInfo
from queuety_async.worker.plain import PlainHandlers
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import log


class Membership:
    def __init__(
        self, runtime: Runtime, database: Database, info: WorkerInfo, routes: Routes
    ) -> None:
        self.id = NOBODY
        self.epoch = 0
        self.info = info
        self.plain = PlainHandlers()
        self.in_doubt = False  # a claim's answer was lost, so it may own jobs without knowing
        self.is_cut_off = False  # its lease could not be renewed, and may have expired
        self._crash: str | None = None
        self._runtime = runtime
        self._database = database
        self._routes = routes
        self._code_version: object = None
        self._other_names: list[str] = []
        # Were the epoch to change while a lease is being written, no claim would match it again.
        self._changing_lease = asyncio.Lock()

    @property
    def is_outdated(self) -> bool:
        return self._code_version != self._current_code_version()

    @property
    def has_lease(self) -> bool:
        return self.id != NOBODY and not self.is_cut_off

    @property
    def can_claim(self) -> bool:
        return self.has_lease and not self.in_doubt

    def set_cut_off(self, is_cut_off: bool) -> None:
        self.is_cut_off = is_cut_off

    def note_crash(self, cause: str) -> None:
        if self._crash is None:
            log.error("%s; its running jobs count as lost in a crash", cause)
        self._crash = cause

    def doubt(self) -> None:
        self.in_doubt = True

    def forget(self, worker_id: int) -> bool:
        """Note that a lease is gone. Return whether it was the present one."""
        if was_own := self.id == worker_id:
            self.id = NOBODY
        return was_own

    def knows(self) -> list[str]:
        """Return the names of all the handlers and failure handlers that it can run."""
        return [*self._other_names, *self.info.handlers, *FAILURE_HANDLERS.every_name()]

    async def join(self) -> None:
        """Take a new lease. The id is this worker's only once the lease is there to renew."""
        self._read_code()
        worker_id = new_id()

        async def put_lease(unit: UnitOfWork) -> None:
            host, pid, now = socket.gethostname(), os.getpid(), unit.now
            expires_at = now + self._runtime.settings.stale_timeout
            lease = Lease(worker_id, self.epoch, host, pid, now, now, expires_at, info)
            await unit.tx.put([lease])

        info = self._encoded_info()
        async with self._changing_lease:
            await commit(self._database, put_lease)
            self.id, self.in_doubt = worker_id, False
        self._routes.joined()

    async def publish_code(self) -> None:
        self._read_code()
        try:
            async with self._changing_lease:
                await commit(self._database, self._rewrite_lease)
        except BaseException:
            self._code_version = None
            raise

    async def resolve_doubt(self, held: Collection[tuple[int, int]]) -> None:
        async def release(unit: UnitOfWork) -> None:
            await self._rewrite_lease(unit)
            await release_strays(unit, self.id, held)

        async with self._changing_lease:
            self.epoch += 1
            await commit(self._database, release)
            self.in_doubt = False

    async def linger(self) -> None:
        """Keep the lease for code that cannot be stopped. Its expiry will then be no crash."""
        self.info.stopped = True
        self.info.queues = ()
        await self.publish_code()

    async def leave(self, *, holds_jobs: bool) -> None:
        worker_id, self.id = self.id, NOBODY
        if worker_id == NOBODY:
            return

        async def drop_lease(unit: UnitOfWork) -> None:
            await unit.tx.take(Lease, among("id", [worker_id]))
            if self._crash is not None:
                await take_back(unit, worker_id, self.info, self._crash)
            elif holds_jobs or self.in_doubt:
                await release_strays(unit, worker_id, ())
            await hand_on_notices(unit, worker_id, refund=True)

        await commit(self._database, drop_lease)

    async def _rewrite_lease(self, unit: UnitOfWork) -> None:
        leases = await unit.tx.lock(Lease, among("id", [self.id]))
        for lease in leases:
            lease.epoch, lease.manifest = self.epoch, self._encoded_info()
        await unit.tx.put(leases)

    def _read_code(self) -> None:
        runtime = self._runtime
        self._code_version = self._current_code_version()
        definitions = runtime.registry.everything()
        self.info.handlers = {name: code.tries for name, code in definitions.items()}
        self.info.workflows = tuple(n for n, code in definitions.items() if code.is_workflow)
        self.info.modules = JOB_CLASSES.modules()
        self.info.schedules = tuple(runtime.schedules)
        self._other_names = JOB_CLASSES.every_name()
        varies = {
            name: code.limits_vary
            for name, code in definitions.items()
            if self.info.cost_budget is None
            and code.pool not in self.info.pools
            and not declares_limits(name, code.fixed, runtime.middleware)
        }
        self.plain.reset(
            plain=(n for n in varies if not varies[n]), undecided=(n for n in varies if varies[n])
        )

    def _current_code_version(self) -> object:
        return self._runtime.registry.version, len(self._runtime.schedules)

    def _encoded_info(self) -> str:
        return msgspec.json.encode(self.info).decode()
