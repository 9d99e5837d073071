"""The built-in middleware. Each declares a limit that is checked before an attempt starts, so a
job that it holds stays pending and uses neither an attempt nor a worker's slot.
"""

from collections.abc import Iterable

from queuety_async import values
from queuety_async.definitions.options import rate_limit
from queuety_async.jobs.middleware import CallNext, Middleware
from queuety_async.limits import demands
from queuety_async.limits.demands import Demand
from queuety_async.values import Duration, Key

__all__ = [
    "CallNext",
    "Concurrency",
    "Middleware",
    "RateLimited",
    "ThrottlesExceptions",
    "Timeout",
    "WithoutOverlapping",
]


class RateLimited(Middleware):
    """At most `max` units in any `window`, for this handler or for all that share `key`."""

    def __init__(self, max: int, window: Duration, key: Key | None = None, units: int = 1) -> None:
        rate = rate_limit("RateLimited", (max, window, key, units))
        self.max, self.window, self.key, self.units = rate.max, rate.window, rate.key, rate.units

    def demands(self, handler: str) -> Iterable[Demand]:
        return demands.rate(self.key or handler, self.max, self.window, self.units)


class Timeout(Middleware):
    """Ends an attempt after `seconds`, unless the dispatch call set a timeout of its own."""

    def __init__(self, seconds: Duration) -> None:
        self.attempt_timeout = values.positive_seconds("the seconds of Timeout", seconds)


class Concurrency(Middleware):
    """At most `limit` jobs at once in the concurrency group `key`."""

    def __init__(self, key: Key, limit: int) -> None:
        self.key = values.key(f"the key of {type(self).__name__}", key)
        self.limit = values.count("the limit of Concurrency", limit)

    def demands(self, handler: str) -> Iterable[Demand]:
        return [demands.group_slot(self.key, self.limit)]


class WithoutOverlapping(Concurrency):
    """One job at a time for `key`. The others wait their turn."""

    def __init__(self, key: Key) -> None:
        super().__init__(key, 1)


class ThrottlesExceptions(Middleware):
    """Holds the jobs of this handler, or of `key`, while too many have failed within `window`."""

    def __init__(self, max_exceptions: int, window: Duration, key: Key | None = None) -> None:
        self.max_exceptions = values.count("max_exceptions of ThrottlesExceptions", max_exceptions)
        self.window = values.positive_seconds("the window of ThrottlesExceptions", window)
        self.key = None if key is None else values.key("the key of ThrottlesExceptions", key)

    def demands(self, handler: str) -> Iterable[Demand]:
        return [demands.failure_throttle(self.key or handler, self.max_exceptions, self.window)]
