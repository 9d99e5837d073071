"""`app.watch`: a job's output, as it is written."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator

from queuety_async import codec
from queuety_async.admin.queries import checked_id, summary_of
from queuety_async.admin.records import OutputEvent
from queuety_async.runtime import Database
from queuety_async.runtime.deferred import Deferred
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Output, Stream, among


class Watch:
    """Iterate over it with `async for`, or over `blocking()` in sync code."""

    def __init__(self, ask: Callable[[int], Deferred[list[OutputEvent]]], after: int) -> None:
        self._ask = ask
        self._after = after
        self._events: list[OutputEvent] = []  # the next comes last

    def __aiter__(self) -> AsyncIterator[OutputEvent]:
        return self

    async def __anext__(self) -> OutputEvent:
        if not (self._events or self._keep(await self._ask(self._after))):
            raise StopAsyncIteration
        return self._events.pop()

    def blocking(self) -> Iterator[OutputEvent]:
        """In place of `async for`, for sync code."""
        while self._events or self._keep(self._ask(self._after).blocking()):
            yield self._events.pop()

    def _keep(self, events: list[OutputEvent]) -> bool:
        if events:
            self._after, self._events = events[-1].number, events[::-1]
        return bool(events)


async def next_events(database: Database, job_id: int, after: int) -> list[OutputEvent]:
    """Wait for values with later numbers. Return none once the job has ended."""
    return _events(await database.watchers.next(checked_id(job_id), after), after)


async def latest_events(tx: Transaction, job_id: int, limit: int) -> list[OutputEvent]:
    await summary_of(tx, job_id)
    streams = await tx.find(Stream, among("name", [str(job_id)]))
    after = max(sum(stream.last_number for stream in streams) - limit, 0)
    return _events((await tx.output([(job_id, after)], limit))[0], after) if streams else []


def _events(rows: Iterable[Output], after: int) -> list[OutputEvent]:
    events = []
    for row in rows:
        values = codec.decode(row.items)
        for number, value in enumerate(values, row.last_number - len(values) + 1):
            if number > after:
                events.append(OutputEvent(number, row.job_id, row.attempt, value, row.step or None))
    return events
