"""Waiting for jobs' output. All who wait share one listener and one query.

Nothing is kept for a watcher between its requests, so a slow one costs the others nothing.
"""

from collections.abc import Collection
from functools import partial

from queuety_async.errors import JobNotFound
from queuety_async.runtime.waiters import Waiters
from queuety_async.storage.protocol import ANYTHING, OUTPUT, Transaction
from queuety_async.storage.records import Output, Stream, among

type Place = tuple[int, int]  # a job, and the number of the last value that was seen

_ROWS_AT_ONCE = 50


class Watchers(Waiters[int, list[Output]]):
    """Output is announced. The end of a job is not, and is found by polling."""

    shortest_pause = 0.025
    linger = 1.0  # watchers come straight back, and listening anew would take a new connection

    async def next(self, job_id: int, after: int) -> list[Output]:
        """Return the first rows that have later values, or none if the job has ended."""
        return await self._wait(job_id, after)

    async def _poll(self) -> None:
        async with self._storage.listen(self._hear):
            await super()._poll()

    def _hear(self, topic: str) -> None:
        if topic == ANYTHING:
            self.hint(self._waiters)
        elif topic.startswith(OUTPUT):
            self.hint([int(topic[len(OUTPUT) :])])

    async def _look(self, ids: Collection[int]) -> None:
        asked = [(future, id, at) for id in ids for future, at in self._waiters.get(id, {}).items()]
        if not (places := {(id, after) for future, id, after in asked if not future.done()}):
            return
        found = await self._storage.read(partial(_news, places=places))
        for future, job_id, after in asked:
            if not future.done() and (job_id, after) in found:
                if (rows := found[job_id, after]) is None:
                    future.set_exception(JobNotFound(job_id))
                else:
                    future.set_result(rows)


async def _news(tx: Transaction, places: Collection[Place]) -> dict[Place, list[Output] | None]:
    """Leave out the places at which there is still nothing. None stands for a missing job."""
    ids = {job_id for job_id, _ in places}
    jobs = {job.id: job for job in await tx.summaries(ids)}
    streams = await tx.find(Stream, among("name", list(map(str, ids))))
    last_numbers = {int(stream.name): stream.last_number for stream in streams}
    behind = [(id, after) for id, after in places if last_numbers.get(id, 0) > after]
    found: dict[Place, list[Output] | None] = {
        (id, after): [] if id in jobs else None
        for id, after in places
        if id not in jobs or jobs[id].finished_at is not None
    }
    if behind:
        found.update(zip(behind, await tx.output(behind, _ROWS_AT_ONCE), strict=True))
    return found
