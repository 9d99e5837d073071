"""Runs the maintenance jobs, about once a second, and keeps the worker's own lease current."""

from typing import NamedTuple

from queuety_async.limits.demands import UNFIT, UNKNOWN_HANDLER
from queuety_async.runtime import Database
from queuety_async.settings import Settings
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Lease
from queuety_async.transitions.unit import NOBODY
from queuety_async.worker.maintenance import gate_sweeper
from queuety_async.worker.maintenance.pruner import Pruner
from queuety_async.worker.maintenance.reconciler import Reconciler
from queuety_async.worker.maintenance.rescuer import Rescuer
from queuety_async.worker.membership import Membership
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import Service

_TIDY_EVERY = 30


class _Survey(NamedTuple):
    now: float
    leases: list[Lease]
    unserved: list[tuple[str, str]]
    gates_need_sweeping: bool


class Maintainer(Service):
    def __init__(
        self,
        settings: Settings,
        database: Database,
        member: Membership,
        reconciler: Reconciler,
        pruner: Pruner,
        routes: Routes,
    ) -> None:
        super().__init__()
        self._database = database
        self._member = member
        self._reconciler = reconciler
        self._pruner = pruner
        self._routes = routes
        self._rescuer = Rescuer(database, member, routes)
        self._interval = min(settings.stale_timeout / 6, settings.poll_interval, 1)
        self._peers: dict[int, str] = {}
        self._next_tidying = 0.0

    async def step(self) -> None:
        self.wake_in(self._interval)
        member, database = self._member, self._database
        if member.id == NOBODY:
            await member.join()
        elif member.is_outdated:
            await member.publish_code()
        survey = await database.storage.read(_survey)

        await self._rescuer.rescue(survey.leases, survey.now)
        self._reconciler.try_unfit(survey.unserved)
        peers = {lease.id: lease.manifest for lease in survey.leases}
        # While a deploy is under way, an old worker may park jobs under the old limits.
        if self._peers.keys() - peers.keys() or self._peers.get(member.id) != peers.get(member.id):
            self._reconciler.wake()
        self._peers = peers
        if self._pruner.is_due(survey.now):
            self._pruner.wake()

        if survey.gates_need_sweeping:
            await gate_sweeper.sweep(database, self._routes)
        was_busy = await database.meter.save()
        if is_time := self._loop.time() >= self._next_tidying:
            self._next_tidying = self._loop.time() + _TIDY_EVERY
            await gate_sweeper.delete_unused(database)
        if was_busy or is_time:
            await database.tallies.fold()


async def _survey(tx: Transaction) -> _Survey:
    now = await tx.now()
    unserved = await tx.gates_in_use(UNFIT) + await tx.gates_in_use(UNKNOWN_HANDLER)
    return _Survey(now, await tx.find(Lease), unserved, await gate_sweeper.is_needed(tx, now))
