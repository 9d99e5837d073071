"""Exceptions by which a handler decides its own job's fate."""

from queuety_async import values
from queuety_async.errors import QueuetyError
from queuety_async.values import Duration, Key


class Snooze(QueuetyError):
    """Raise it to run the job again after `duration`, without using an attempt.

    With `key`, every job whose rate limit has that key is held for as long.
    """

    def __init__(self, duration: Duration, key: Key | None = None) -> None:
        self.duration = values.seconds("the duration of Snooze", duration)
        self.key = None if key is None else values.key("the key of Snooze", key)
        super().__init__(self.duration)


class Unfit(BaseException):
    """This worker's code does not fit the job, which waits for a worker whose code does."""

    def __init__(self, wanted: str) -> None:
        self.wanted = wanted  # made to follow "a worker", as in "that knows the field 'cc'"


class Bury(QueuetyError):
    """Raise it to bury the job now, whatever attempts it has left."""

    def __init__(self, reason: str = "buried by its handler") -> None:
        super().__init__(reason)
        self.reason = reason
