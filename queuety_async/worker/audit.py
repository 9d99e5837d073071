"""Frees the jobs that a deploy has left parked for a limit or a handler that is now different.

It compares each line of parked jobs with what this worker's code would ask for the first of them.
"""

from operator import methodcaller

from queuety_async.ledger.ledger import NOBODY
from queuety_async.limits.demands import handler_gate
from queuety_async.runtime import Database, Runtime
from queuety_async.storage.jobs import ClaimedJob, JobQuery, Line, StoredJob
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.clerk import Clerk
from queuety_async.worker.service import Service

_SAMPLES_AT_ONCE = 200


class Audit(Service):
    def __init__(self, runtime: Runtime, database: Database, clerk: Clerk, state: object) -> None:
        super().__init__()
        self._runtime = runtime
        self._database = database
        self._clerk = clerk
        self._state = state

    async def step(self) -> None:
        known = self._runtime.registry.find
        lines = await self._database.read(lambda tx: tx.lines())
        lines = [line for line in lines if known(line.handler)]
        for start in range(0, len(lines), _SAMPLES_AT_ONCE):
            samples = {line.first_id: line for line in lines[start : start + _SAMPLES_AT_ONCE]}
            query = JobQuery(len(samples), ids=list(samples))
            jobs: list[StoredJob] = await self._database.read(methodcaller("jobs", query))
            found = {job.id: job for job in jobs}
            self._clerk.unpark(
                line for id, line in samples.items() if self._is_outdated(line, found.get(id))
            )

    def _is_outdated(self, line: Line, job: StoredJob | None) -> bool:
        if line.gate == handler_gate(line.handler):
            return True
        if job is None:
            return False
        row = ClaimedJob(
            id=job.id,
            handler=job.handler,
            queue=job.queue,
            priority=job.priority,
            payload=job.payload,
            options=job.options,
            meta=job.meta,
        )
        attempt = Attempt(self._runtime, row, NOBODY, 0, self._state)
        attempt.prepare_early()
        return all((d.gate, d.need) != (line.gate, line.need) for d in attempt.policy.demands)
