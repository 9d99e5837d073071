"""Takes back the jobs of workers that have stopped renewing their leases.

The database's clock can step, and a step forward makes every lease look expired. So a lease must
also be seen to go unrenewed, on this host's monotonic clock.
"""

import time
from collections.abc import Sequence

from queuety_async.runtime import Database
from queuety_async.storage.protocol import Mutex
from queuety_async.storage.records import Lease
from queuety_async.transitions.commit import commit
from queuety_async.transitions.recovery import recover_lost
from queuety_async.transitions.unit import UnitOfWork
from queuety_async.worker.membership import Membership
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import log


class Rescuer:
    def __init__(self, database: Database, member: Membership, routes: Routes) -> None:
        self._database = database
        self._member = member
        self._routes = routes
        self._first_seen: dict[tuple[int, float], float] = {}  # each lease's latest renewal

    async def rescue(self, leases: Sequence[Lease], now: float) -> None:
        async def recover(unit: UnitOfWork) -> int:
            # Asked again: the wait for this transaction may itself have been an outage.
            return await recover_lost(unit, silent) if self._routes.may_recover else 0

        renewals = [(lease.id, lease.seen_at) for lease in leases]
        self._first_seen = {key: self._first_seen.get(key, time.monotonic()) for key in renewals}
        silent = [one for one in leases if one.id != self._member.id and self._is_lost(one, now)]
        if silent and self._routes.may_recover:
            lost, _ = await commit(self._database, recover, Mutex.OPERATOR)
            if lost:
                log.warning("recovered %d jobs from workers that stopped answering", lost)

    def _is_lost(self, lease: Lease, now: float) -> bool:
        silence = time.monotonic() - self._first_seen[lease.id, lease.seen_at]
        length = lease.expires_at - lease.seen_at
        if lease.expires_at <= now:
            return self._routes.is_flushing or silence >= length / 2
        return silence >= length  # the clock has stepped back
