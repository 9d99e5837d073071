"""Which job, and so which app, the calling code belongs to."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

from queuety_async.errors import InvalidState

if TYPE_CHECKING:
    from queuety_async.jobs.running import RunningJob
    from queuety_async.runtime import Runtime

CURRENT_JOB: ContextVar["RunningJob | None"] = ContextVar("queuety_job", default=None)
OPEN_RUNTIMES: set["Runtime"] = set()


def current_runtime() -> "Runtime":
    if (job := CURRENT_JOB.get()) is not None:
        return job.runtime
    if len(known := tuple(OPEN_RUNTIMES)) == 1:
        return known[0]
    candidates = [runtime for runtime in known if runtime.is_open]
    if len(candidates) > 1:
        candidates = [runtime for runtime in candidates if runtime.rehearsal] or candidates
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise InvalidState("several apps are open: say which, as in `app.dispatch(SendEmail(...))`")
    raise InvalidState(
        "no app is open: dispatch inside `async with app:`, or `with app:` in sync code, "
        "or give your web framework `app.lifespan()`"
    )
