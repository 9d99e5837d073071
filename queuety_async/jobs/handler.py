"""The handler style: a name, and a payload that is a dict."""

from collections.abc import Mapping, Sequence
from typing import Any

from queuety_async.jobs.middleware import Middleware


class Handler:
    """Subclass it, define `handle`, and give it a name with `app.register`."""

    def handle(self, payload: Any) -> object:
        """Do the work and return the result. A plain `def` runs in a thread."""
        raise NotImplementedError

    def config(self) -> Mapping[str, Any]:
        """Settings for this handler's jobs, such as `queue` and `max_attempts`."""
        return {}

    def failed(self, payload: Any, exception: BaseException) -> object:
        """Called at least once when a job is buried."""
        return None

    def middleware(self) -> Sequence[Middleware]:
        """What wraps this handler's attempts, outermost first."""
        return ()
