"""Which job, and so which app, the calling code belongs to."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from queuety_async import codec
from queuety_async.definitions.options import read_options
from queuety_async.errors import InvalidState
from queuety_async.inserts.draft import Draft
from queuety_async.runtime.runtime import ALL_RUNTIMES, OPEN_RUNTIMES, Runtime
from queuety_async.storage.jobs import ClaimedJob


class JobContext:
    """What a dispatch needs to know of the job that makes it."""

    #: What the app's `resources` yielded.
    state: Any

    connection: Any = None  # of the open `transaction()` block
    in_workflow = False  # its code is replayed
    in_step = False  # it is a workflow, in a function that it has called by `step()`
    has_budget = False
    store_in_worker: Callable[[list[Draft]], list[int]] | None = None  # from a child process
    caller_id: int | None = None  # of the job that runs this one by `dispatch_sync`

    def __init__(self, runtime: Runtime, row: ClaimedJob, state: Any) -> None:
        self.runtime = runtime
        self.row = row
        self.state = state

    @property
    def id(self) -> int:
        """The job's id; 0 under `dispatch_sync`."""
        return self.row.id

    @property
    def budgets(self) -> tuple[int, ...]:
        """The workflows whose budgets pay for the jobs that it dispatches."""
        own = (self.id or self.caller_id or 0,) if self.has_budget else ()
        return (*read_options(self.row.options).budgets, *own)

    @property
    def meta(self) -> dict[str, str]:
        """Its labels, which the jobs that it dispatches inherit."""
        return {} if self.row.meta is None else codec.decode(self.row.meta)


CURRENT_JOB: ContextVar[JobContext | None] = ContextVar("queuety_job", default=None)
#: In a child process, the one job that it is running. Threads that the job starts have no context.
PROCESS_JOB: list[JobContext | None] = [None]


def current_runtime(*, may_be_closed: bool = False) -> Runtime:
    if (job := CURRENT_JOB.get() or PROCESS_JOB[0]) is not None:
        return job.runtime
    if len(known := tuple(OPEN_RUNTIMES)) == 1:
        return known[0]
    candidates = [runtime for runtime in known if runtime.is_open]
    candidates = (
        [runtime for runtime in candidates if runtime.is_default]
        or [runtime for runtime in candidates if runtime.framework is None]
        or [runtime for runtime in ALL_RUNTIMES if runtime.framework is not None]
    )
    if not candidates and may_be_closed:
        candidates = [runtime for runtime in ALL_RUNTIMES if runtime.settings.database_url]
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        state = "are open" if candidates[0].is_open else "exist, and none is open"
        raise InvalidState(f"several apps {state}: say which, as in `app.dispatch(SendEmail(...))`")
    raise InvalidState(
        "no app is open: dispatch inside `async with app:`, or `with app:` in sync code, "
        "or give your web framework `app.lifespan()`"
    )
