"""Brings the database up to date with this worker's code, after a deploy.

It frees the jobs that wait for code that it has, or for a limit that its code no longer asks for.
It also notes which schedules are no longer declared.
"""

from collections.abc import Iterable
from functools import partial
from operator import methodcaller

from queuety_async.limits.demands import is_limit, read_unfit
from queuety_async.runtime import Database, Runtime
from queuety_async.schedules.removal import note_removed
from queuety_async.storage.jobs import JobQuery, Line, StoredJob
from queuety_async.storage.protocol import Mutex
from queuety_async.transitions.unit import NOBODY
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.membership import Membership
from queuety_async.worker.promoter import Promoter
from queuety_async.worker.service import Service, log

_SAMPLES_AT_ONCE = 200
_DOUBTFUL_TRY_EVERY = 10


class Reconciler(Service):
    def __init__(
        self,
        runtime: Runtime,
        database: Database,
        member: Membership,
        promoter: Promoter,
        state: object,
    ) -> None:
        super().__init__()
        self._member = member
        self._next_doubtful_try = 0.0
        self._runtime = runtime
        self._database = database
        self._promoter = promoter
        self._unfit: set[str] = set()  # the gates at which this worker has left jobs
        self._state = state

    def note_unfit(self, gates: set[str]) -> None:
        for gate in gates - self._unfit:
            log.warning("jobs of %s wait for a worker %s", *read_unfit(gate))
        self._unfit |= gates

    def try_unfit(self, lines: Iterable[tuple[str, str]]) -> None:
        """Free the jobs that other workers could not run, by (gate, queue), since this one may."""
        unfit, serves = self._unfit, self._member.info.serves
        # Two workers that each lack something else would pass the same jobs back and forth.
        doubtful = {read_unfit(gate)[0] for gate in unfit}
        if self._loop.time() >= self._next_doubtful_try:
            self._next_doubtful_try, doubtful = self._loop.time() + _DOUBTFUL_TRY_EVERY, set()
        for gate, queue in lines:
            handler, _ = read_unfit(gate)
            is_promising = gate not in unfit and handler not in doubtful
            if is_promising and serves(queue) and self._runtime.registry.find(handler):
                self._promoter.dissolve_line([Line(gate, handler, "", 0, 0)])

    async def step(self) -> None:
        await self._database.write(
            partial(note_removed, worker_id=self._member.id), Mutex.SCHEDULES
        )
        known = self._runtime.registry.find
        lines = await self._database.read(lambda tx: tx.lines())
        lines = [line for line in lines if known(line.handler)]
        for start in range(0, len(lines), _SAMPLES_AT_ONCE):
            samples = {line.first_id: line for line in lines[start : start + _SAMPLES_AT_ONCE]}
            query = JobQuery(len(samples), ids=list(samples))
            jobs: list[StoredJob] = await self._database.read(methodcaller("jobs", query))
            found = {job.id: job for job in jobs}
            self._promoter.dissolve_line(
                line for id, line in samples.items() if self._is_outdated(line, found.get(id))
            )

    def _is_outdated(self, line: Line, job: StoredJob | None) -> bool:
        if not is_limit(line.gate):
            return True
        if job is None:
            return False
        attempt = Attempt(self._runtime, job.for_its_code(), NOBODY, 0, self._state)
        attempt.prepare_early()
        return all((d.gate, d.need) != (line.gate, line.need) for d in attempt.policy.demands)
