"""Waiting for jobs to end. All who wait share one query."""

from collections.abc import Collection

from queuety_async.runtime.waiters import Waiters
from queuety_async.storage.jobs import JobQuery, StoredJob
from queuety_async.storage.protocol import Transaction


class Endings(Waiters[None, StoredJob | None]):
    """A worker in this process says when it has ended a job; others are found out by polling."""

    shortest_pause = 0.002

    async def wait(self, job_id: int) -> StoredJob | None:
        """Return the job once it is in history, or None if there is no such job."""
        return await self._wait(job_id, None)

    async def _look(self, ids: Collection[int]) -> None:
        async def ended(tx: Transaction) -> dict[int, StoredJob | None]:
            summaries = await tx.summaries(ids)
            found: dict[int, StoredJob | None] = dict.fromkeys({*ids} - {s.id for s in summaries})
            if done := [s.id for s in summaries if s.finished_at is not None]:
                found.update((job.id, job) for job in await tx.jobs(JobQuery(len(done), ids=done)))
            return found

        for job_id, job in (await self._storage.read(ended) if ids else {}).items():
            for future in self._waiters.get(job_id, ()):
                if not future.done():
                    future.set_result(job)
