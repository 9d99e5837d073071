"""`app.testing()`: the real engine on an empty database in memory."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from queuety_async import codec, values
from queuety_async.dispatch.draft import Draft
from queuety_async.errors import InvalidJob, InvalidState
from queuety_async.jobs.context import CURRENT_JOB
from queuety_async.jobs.definition import ClassDefinition, define_class
from queuety_async.jobs.job import Job
from queuety_async.ledger.manifest import ALL_QUEUES
from queuety_async.runtime import Runtime
from queuety_async.runtime.portal import Portal
from queuety_async.schedules.schedule import register
from queuety_async.storage.jobs import JobQuery
from queuety_async.values import Duration
from queuety_async.worker.worker import Queues, Worker, checked_manifest

_SHOWN = 20


class Dispatched(NamedTuple):
    """A job that was stored under `app.testing()`. Its payload is plain JSON."""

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
            for other in errors[1:_SHOWN]:
                errors[0].add_note(f"The same flush also met {other!r}")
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
        handler, expected = self._expectation(job_or_name, fields)
        found = sum(job.handler == handler and self._has(job, expected) for job in self.dispatched)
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
        if (parent := CURRENT_JOB.get()) and parent.id and parent.connection is not None:
            return  # its transaction may yet roll back; `flush` finds those that were committed
        for draft, job_id in zip(drafts, ids, strict=True):
            job = Dispatched(
                job_id, draft.job.handler, draft.job.queue, codec.decode(draft.job.payload)
            )
            self._jobs.setdefault(job_id, job)

    def _expectation(self, job: object, fields: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        if isinstance(job, str):
            definition = self._runtime.registry.find(job)
            if not isinstance(definition, ClassDefinition):
                return job, fields
        else:
            definition = define_class(job if isinstance(job, type) else type(job))
        known = definition.fields.names
        # A misspelt field matches nothing, so with `times=0` it would pass whatever happened.
        for name in sorted(fields.keys() - known):
            hint = values.suggestion(name, known) if known else "it has none"
            raise InvalidJob(f"{definition.cls.__name__} has no field {name!r}; {hint}")
        own = {name: getattr(job, name) for name in known} if isinstance(job, Job) else {}
        return definition.name, own | fields

    def _has(self, job: Dispatched, expected: dict[str, Any]) -> bool:
        """A class's field may be given as its own type or as JSON."""
        typed = None
        if isinstance(definition := self._runtime.registry.find(job.handler), ClassDefinition):
            typed = definition.load(codec.encode(job.payload))
        return all(
            (name in job.payload and value == job.payload[name])
            or (typed is not None and _alike(value, getattr(typed, name)))
            for name, value in expected.items()
        )

    def _listing(self) -> str:
        if not (jobs := self.dispatched):
            return "Nothing was dispatched."
        lines = [f"  {_call(job.handler, job.payload)} on {job.queue!r}" for job in jobs[:_SHOWN]]
        if len(jobs) > _SHOWN:
            lines.append(f"  and {len(jobs) - _SHOWN} more")
        return "\n".join(["These were dispatched:", *lines])


def _alike(expected: object, found: object) -> bool:
    return expected == found or codec.difference(expected, found) is None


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
        async with AsyncExitStack() as exits:
            # Other threads use the loop that opened the app first. That must not be the test's,
            # which a sync test client blocks while the endpoint that it called dispatches.
            portal = Portal(runtime.opened)
            portal.enter()
            exits.callback(portal.exit)
            database = await exits.enter_async_context(runtime.opened())
            await database.coordinate(partial(register, schedules=runtime.schedules))
            yield queue
    finally:
        runtime.settings, runtime.databases, runtime.rehearsal = settings, databases, None
        if not runtime.is_open:
            runtime.unregister()
