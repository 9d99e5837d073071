"""Makes jobs ready as they fall due, and resolves the unique ones of applications' transactions."""

from queuety_async.runtime import Database
from queuety_async.storage.protocol import Mutex
from queuety_async.transitions.commit import Work, commit, handle_due
from queuety_async.transitions.keys import resolve_keys
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import Service


class Stager(Service):
    def __init__(self, database: Database, routes: Routes) -> None:
        super().__init__()
        self._database = database
        self._routes = routes
        self._wanted: dict[Work[bool], Mutex | None] = {}

    def something_is_due(self) -> None:
        self._wanted[handle_due] = Mutex.TIMERS
        self.wake()

    def something_is_unresolved(self) -> None:
        self._wanted[resolve_keys] = None
        self.wake()

    async def resolve_all(self) -> None:
        """Call it before the first claim, or a waiting twin could end before it is looked for."""
        while (await commit(self._database, resolve_keys))[0]:
            pass

    async def step(self) -> None:
        for work in list(self._wanted):
            mutex, more = self._wanted.pop(work), True
            try:
                more, unit = await commit(self._database, work, mutex)
            finally:
                if more:
                    self._wanted[work] = mutex
                    self.wake()
            self._routes.committed(unit)
            self._routes.timers_changed()
