"""Moves jobs out of lines: those that there is now room for, and those that a deploy has freed."""

from collections.abc import Iterable
from functools import partial
from itertools import islice

from queuety_async.runtime import Database
from queuety_async.storage.jobs import Line
from queuety_async.transitions.admission import dissolve_line
from queuety_async.transitions.commit import commit
from queuety_async.transitions.unit import UnitOfWork
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import Service

GATES_AT_ONCE = 200


class Promoter(Service):
    def __init__(self, database: Database, routes: Routes) -> None:
        super().__init__()
        self._database = database
        self._routes = routes
        self._gates: dict[str, None] = {}  # in the order in which they came
        self._lines: dict[tuple[str, str, str | None], Line] = {}
        self._was_timed = self._is_reviewing = False

    @property
    def is_idle(self) -> bool:
        return not (self._gates or self._is_reviewing)

    def review(self, gates: Iterable[str], *, timed: bool = False) -> None:
        self._gates.update(dict.fromkeys(gates))
        self._was_timed |= timed
        self.wake()

    def dissolve_line(self, lines: Iterable[Line]) -> None:
        for line in lines:
            self._lines[line.gate, line.handler, line.need] = line
            self.wake()

    async def step(self) -> None:
        while self._gates or self._lines:
            if self._gates:
                await self._review(list(islice(self._gates, GATES_AT_ONCE)))
            for key, line in list(islice(self._lines.items(), 1)):
                more, unit = await commit(self._database, partial(dissolve_line, line=line))
                self._routes.committed(unit)
                if not more:
                    del self._lines[key]

    async def _review(self, gates: list[str]) -> None:
        async def work(unit: UnitOfWork) -> None:
            unit.gates_to_review.update(gates)  # every commit ends by reviewing these

        for gate in gates:
            del self._gates[gate]  # first, since one that is asked for meanwhile needs another
        was_timed, self._was_timed, self._is_reviewing = self._was_timed, False, True
        try:
            _, unit = await commit(self._database, work)
        except BaseException:
            self.review(gates, timed=was_timed)
            raise
        finally:
            self._is_reviewing = False
        self._routes.committed(unit)
        if was_timed:
            self._routes.timers_changed()
