"""Going through the jobs that match a filter."""

import math
import time
from collections.abc import AsyncGenerator, AsyncIterator
from operator import methodcaller

from msgspec.structs import replace

from queuety_async.admin.filters import Filter, error_signature
from queuety_async.dispatch.pending import MAX_JOB_ID
from queuety_async.runtime import Database
from queuety_async.storage.jobs import JobQuery, JobState, JobStatus, StoredJob
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import at_least

_FIRST_WINDOW = 2000  # ids
_WINDOW_SECONDS = 0.1


class Scan:
    """Goes back through the ids a window at a time, so that each statement is brief."""

    def __init__(self, database: Database, wanted: Filter, within: float | None = None) -> None:
        self._database = database
        self._wanted = wanted
        self._deadline = time.monotonic() + (math.inf if within is None else within)
        #: If time ran out: the lowest id that was looked at.
        self.stopped_at: int | None = None

    async def jobs(self, limit: int, cut_at: int | None) -> AsyncGenerator[list[StoredJob]]:
        """Yield the matching jobs, newest first, up to `limit` at a time."""
        async for window in self._windows():
            query = replace(window, limit=limit, cut_at=cut_at)
            while jobs := await self._database.read(methodcaller("jobs", query)):
                error = self._wanted.error
                yield [job for job in jobs if error in (None, error and error_signature(job.note))]
                if len(jobs) < limit:
                    break
                query = replace(query, before=jobs[-1].id)

    async def count(self) -> int:
        if self._wanted.error is not None:
            return sum([len(jobs) async for jobs in self.jobs(2000, 1)])
        read = self._database.read
        return sum([await read(methodcaller("count", w)) async for w in self._windows()])

    async def _windows(self) -> AsyncIterator[JobQuery]:
        query, size = self._wanted.query, _FIRST_WINDOW
        if query.status == JobStatus.PROCESSING:  # they are found without a scan
            yield query
            return
        lowest, highest = await self._database.read(_range_of_ids)
        before, after = (
            min(query.before or MAX_JOB_ID, highest + 1),
            max(query.after or 0, lowest - 1),
        )
        while before > after + 1 and query.before != 0:
            began, bound = time.monotonic(), max(before - size - 1, after)
            yield replace(query, before=before, after=bound)
            before, now = bound + 1, time.monotonic()
            size = max(int(size * min(_WINDOW_SECONDS / (now - began + 1e-6), 4)), 100)
            if now > self._deadline and before > after + 1:
                self.stopped_at = before
                return


async def _range_of_ids(tx: Transaction) -> tuple[int, int]:
    newest = await tx.jobs(JobQuery(1, cut_at=1))
    live = await tx.find(JobState, at_least("id", 0), limit=1)
    lowest = min([job.id for job in live] + [job.id for job in await tx.history(0, 1, None)] or [1])
    return lowest, newest[0].id if newest else 0
