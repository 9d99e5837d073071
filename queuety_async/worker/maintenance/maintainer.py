"""Housekeeping, about once a second: the worker's own lease, others' lost jobs, and roll-ups."""

from collections.abc import Callable

from queuety_async.limits.demands import UNFIT
from queuety_async.runtime import Database, Runtime
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Hold, Lease, at_most
from queuety_async.transitions.commit import commit
from queuety_async.transitions.recovery import recover_lost
from queuety_async.transitions.unit import NOBODY, UnitOfWork
from queuety_async.worker.maintenance.pruner import Pruner
from queuety_async.worker.maintenance.reconciler import Reconciler
from queuety_async.worker.membership import Membership
from queuety_async.worker.service import Service, log

_BATCH = 5000


class Maintainer(Service):
    def __init__(
        self,
        runtime: Runtime,
        database: Database,
        member: Membership,
        reconciler: Reconciler,
        pruner: Pruner,
        may_recover: Callable[[], bool],
    ) -> None:
        super().__init__()
        self._pruner = pruner
        self._reconciler = reconciler
        self._database = database
        self._member = member
        self._may_recover = may_recover
        self._interval = min(runtime.settings.stale_timeout / 6, runtime.settings.poll_interval, 1)
        self._peers: dict[int, str] = {}
        self._next_fold = 0.0

    async def step(self) -> None:
        self.wake_in(self._interval)
        member, database = self._member, self._database
        if member.id == NOBODY:
            await member.join()
        elif member.is_outdated:
            await member.publish_code()
        now, leases, holds_expired, unfit = await database.storage.read(_survey)
        self._reconciler.try_unfit(unfit)

        silent = any(lease.expires_at <= now and lease.id != member.id for lease in leases)
        if silent and self._may_recover():
            lost, _ = await commit(database, self._recover)
            if lost:
                log.warning("recovered %d jobs from workers that stopped answering", lost)
        peers = {lease.id: lease.manifest for lease in leases}
        # While a deploy is under way, an old worker may park jobs under the old limits.
        if self._peers.keys() - peers.keys() or self._peers.get(member.id) != peers.get(member.id):
            self._reconciler.wake()
        self._peers = peers

        if holds_expired:
            expired = at_most("expires_at", now)
            await database.coordinate(lambda tx: tx.take(Hold, expired, limit=_BATCH))
        busy = await database.meter.save()
        if busy or self._loop.time() >= self._next_fold:
            self._next_fold = self._loop.time() + 30
            await database.tallies.fold()
        if now >= self._pruner.due_at:
            self._pruner.wake()

    async def _recover(self, unit: UnitOfWork) -> int:
        # Asked again: the wait for this transaction may itself have been an outage.
        return await recover_lost(unit, self._member.id) if self._may_recover() else 0


async def _survey(tx: Transaction) -> tuple[float, list[Lease], bool, list[tuple[str, str]]]:
    now = await tx.now()
    expired = await tx.find(Hold, at_most("expires_at", now), limit=1)
    return now, await tx.find(Lease), bool(expired), await tx.gates_in_use(UNFIT)
