"""Purges what is older than the retention period."""

from queuety_async.runtime import Database, Runtime
from queuety_async.storage.records import Death, MetricsRow, at_least, at_most
from queuety_async.transitions.purging import purge
from queuety_async.worker.service import Service

_BATCH = 5000
_FIGURES_KEPT = 7 * 24 * 60  # minutes


class Pruner(Service):
    def __init__(self, runtime: Runtime, database: Database) -> None:
        super().__init__()
        self._pruned_at = 0.0  # on the database's clock, which may step either way
        self._days = runtime.settings.retention_days
        self._database = database

    def is_due(self, now: float) -> bool:
        return abs(now - self._pruned_at) >= min(max(self._days * 86400 / 10, 1), 600)

    async def step(self) -> None:
        database = self._database
        self._pruned_at = now = await database.read(lambda tx: tx.now())
        await purge(database, self._days)
        await database.write(
            lambda tx: tx.take(Death, at_most("seen_at", now - _FIGURES_KEPT * 60))
        )
        old = at_least("minute", 1), at_most("minute", int(now // 60) - _FIGURES_KEPT)
        while (
            len(await database.write(lambda tx: tx.take(MetricsRow, *old, limit=_BATCH))) == _BATCH
        ):
            pass
