"""`app.testing()`: the real engine on an empty database in memory."""

from typing import Any, NamedTuple

from queuety_async import codec, values
from queuety_async.definitions.definition import ClassDefinition, define_class
from queuety_async.errors import InvalidJob
from queuety_async.jobs.job import Job
from queuety_async.runtime import Runtime
from queuety_async.runtime.deferred import Call, Deferred
from queuety_async.testing.recording import Recording
from queuety_async.transitions.worker_info import ALL_QUEUES
from queuety_async.values import Duration
from queuety_async.worker.worker import Queues, Worker, checked_info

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

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._recording = Recording()

    @property
    def state(self) -> Any:
        """What jobs see as `current_job().state`."""
        return self._runtime.inline_state

    @state.setter
    def state(self, state: object) -> None:
        self._runtime.inline_state = state

    @property
    def dispatched(self) -> list[Dispatched]:
        """Every job so far, run or not, oldest first: its id, handler, queue and payload."""
        seen, undone = self._recording.seen, self._recording.rolled_back
        jobs = [seen[job_id] for job_id in sorted(seen.keys() - undone)]
        return [Dispatched(j.id, j.handler, j.queue, codec.decode(j.payload)) for j in jobs]

    def advance(self, duration: Duration) -> Deferred[None]:
        """Move the queue's clock. Call `flush` to run what has fallen due."""
        seconds = values.seconds("advance()", duration)
        return Call(self._runtime, lambda database: database.storage.advance(seconds))

    def flush(self, queues: Queues = None, *, raise_errors: bool = True) -> Deferred[int]:
        """Run what is due and give the number of attempts; then raise the first handler's error."""
        return Call(self._runtime, lambda database: self._flush(queues, raise_errors))

    async def _flush(self, queues: Queues, raise_errors: bool) -> int:
        errors: list[BaseException] = []
        info = checked_info(ALL_QUEUES if queues is None else queues, 100, None)
        attempts = await Worker(self._runtime, info).flush(on_error=errors.append)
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
        if self.dispatched:
            raise AssertionError(f"expected no job to be dispatched. {self._listing()}")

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
