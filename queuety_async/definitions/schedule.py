"""A declared schedule."""

import msgspec

from queuety_async.definitions.timing import Timing


class Spec(msgspec.Struct, frozen=True):
    """What the database keeps of a schedule, for processes that lack its code."""

    timing: Timing
    handler: str
    queue: str | None
    overlap: str
    goes_to: str | None = None  # the queue, also when the job's own code chose it


class Schedule(msgspec.Struct, frozen=True):
    name: str
    spec: Spec
    job: object
    payload: object
