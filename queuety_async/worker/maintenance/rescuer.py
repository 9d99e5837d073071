"""Takes back the jobs of workers whose leases have expired."""

from collections.abc import Iterable

from queuety_async.runtime import Database
from queuety_async.storage.protocol import Turn
from queuety_async.storage.records import Lease
from queuety_async.transitions.commit import commit
from queuety_async.transitions.recovery import recover_lost
from queuety_async.transitions.unit import UnitOfWork
from queuety_async.worker.membership import Membership
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import log


async def rescue(
    database: Database, member: Membership, routes: Routes, leases: Iterable[Lease], now: float
) -> None:
    async def recover(unit: UnitOfWork) -> int:
        # Asked again: the wait for this transaction may itself have been an outage.
        return await recover_lost(unit, member.id) if routes.may_recover else 0

    if routes.may_recover and any(one.expires_at <= now and one.id != member.id for one in leases):
        lost, _ = await commit(database, recover, Turn.OPERATOR)
        if lost:
            log.warning("recovered %d jobs from workers that stopped answering", lost)
