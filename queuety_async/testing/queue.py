"""`app.testing()`: the real engine on an empty database in memory."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from queuety_async import values
from queuety_async.dispatch.draft import Draft
from queuety_async.dispatch.order import order_for
from queuety_async.errors import InvalidState
from queuety_async.jobs import codec
from queuety_async.jobs.catalog import handler_name
from queuety_async.jobs.context import OPEN_RUNTIMES
from queuety_async.jobs.job import Job
from queuety_async.ledger.manifest import ALL_QUEUES
from queuety_async.runtime import Runtime
from queuety_async.schedules.schedule import register
from queuety_async.storage.jobs import JobQuery
from queuety_async.values import Duration
from queuety_async.worker.worker import Queues, Worker, checked_manifest

_SHOWN = 20


class Dispatched(NamedTuple):
    id: int
    handler: str
    queue: str
    payload: dict[str, Any]


class TestQueue:
    """What `app.testing()` yields."""

    __test__ = False  # not a test class, though pytest would think so from its name

    def __init__(self, runtime: Runtime, state: object) -> None:
        self.state = state
        self._runtime = runtime
        self._jobs: dict[int, Dispatched] = {}

    @property
    def dispatched(self) -> list[Dispatched]:
        """Every job so far, run or not, oldest first: its id, handler, queue and payload."""
        return sorted(self._jobs.values(), key=lambda job: job.id)

    async def advance(self, duration: Duration) -> None:
        """Move the queue's clock. Call `flush` to run what has fallen due."""
        seconds = values.seconds("advance()", duration)
        await self._runtime.call(lambda database: database.storage.advance(seconds))

    async def flush(self, queues: Queues = None, *, raise_errors: bool = True) -> int:
        """Run what is due and give the number of attempts; then raise the first handler's error."""
        errors: list[BaseException] = []
        manifest = checked_manifest(ALL_QUEUES if queues is None else queues, 100, None)
        attempts = await Worker(self._runtime, manifest).flush(on_error=errors.append)
        everything = JobQuery(values.MAX_COUNT)  # which adds the jobs of workflows and schedules
        for job in await self._runtime.transact(None, lambda tx: tx.jobs(everything)):
            self._jobs[job.id] = Dispatched(
                job.id, job.handler, job.queue, codec.decode(job.payload)
            )
        if errors and raise_errors:
            raise errors[0]
        return attempts

    def assert_dispatched(
        self,
        job_or_name: Job[Any] | type[Job[Any]] | str,
        /,
        times: int | None = None,
        **fields: Any,
    ) -> None:
        """That such a job was dispatched with these payload fields: `times` times, or at all."""
        __tracebackhide__ = True
        expected = codec.to_plain(fields)
        if isinstance(job_or_name, Job):
            order = order_for(job_or_name)
            handler, expected = order.handler, codec.decode(order.payload) | expected
        elif isinstance(job_or_name, str):
            handler = job_or_name
        else:
            handler = handler_name(job_or_name)
        found = sum(
            job.handler == handler
            and all(
                name in job.payload and job.payload[name] == expected[name] for name in expected
            )
            for job in self._jobs.values()
        )
        if not found if times is None else found != times:
            how_often = "at least once" if times is None else f"{times} time(s)"
            raise AssertionError(
                f"expected {_call(handler, expected)} to be dispatched {how_often}, but it was "
                f"dispatched {found} time(s). {self._listing()}"
            )

    def assert_nothing_dispatched(self) -> None:
        """That no job at all was dispatched."""
        __tracebackhide__ = True
        if self._jobs:
            raise AssertionError(f"expected no job to be dispatched. {self._listing()}")

    def record(self, drafts: Iterable[Draft], ids: Sequence[int]) -> None:
        for draft, job_id in zip(drafts, ids, strict=True):
            job = Dispatched(
                job_id, draft.job.handler, draft.job.queue, codec.decode(draft.job.payload)
            )
            self._jobs.setdefault(job_id, job)

    def _listing(self) -> str:
        if not (jobs := self.dispatched):
            return "Nothing was dispatched."
        lines = [f"  {_call(job.handler, job.payload)} on {job.queue!r}" for job in jobs[:_SHOWN]]
        if len(jobs) > _SHOWN:
            lines.append(f"  and {len(jobs) - _SHOWN} more")
        return "\n".join(["These were dispatched:", *lines])


def _call(handler: str, fields: dict[str, Any]) -> str:
    arguments = (f"{name}={values.printable(repr(value), 200)}" for name, value in fields.items())
    return f"{handler}({', '.join(arguments)})"


@asynccontextmanager
async def rehearse(runtime: Runtime, state: object) -> AsyncIterator[TestQueue]:
    if runtime.rehearsal:
        raise InvalidState("this app is already inside app.testing()")
    settings, databases = runtime.settings, runtime.databases
    runtime.settings = replace(settings, database_url="sqlite:///:memory:", auto_migrate=True)
    runtime.databases = {}
    runtime.rehearsal = queue = TestQueue(runtime, state)
    try:
        async with runtime.opened() as database:
            await database.coordinate(partial(register, schedules=runtime.schedules))
            yield queue
    finally:
        runtime.settings, runtime.databases, runtime.rehearsal = settings, databases, None
        if not runtime.is_open:
            OPEN_RUNTIMES.discard(runtime)
