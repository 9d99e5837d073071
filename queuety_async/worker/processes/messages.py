"""What a worker and its child process say to each other.

Messages are pickled, and each follows its length. A job's row travels as text, so nothing that was
read from the database is ever unpickled.
"""

import pickle
import struct
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from queuety_async.definitions.control import Bury
from queuety_async.definitions.policy import Policy
from queuety_async.settings import Settings
from queuety_async.storage.jobs import ClaimedJob

LENGTH = struct.Struct("!Q")


def framed(message: object) -> bytes:
    body = pickle.dumps(message)
    return LENGTH.pack(len(body)) + body


@dataclass
class Load:
    """Import a handler's code. It is apart from `Run`, as it uses none of the job's timeout."""

    handler: str
    source: bytes  # pickled, and loaded only once `set_up` has run
    set_up: Callable[[], None] | None
    identity: object
    settings: Settings
    log_levels: dict[str, int]


@dataclass
class Run:
    row: ClaimedJob
    policy: Policy  # without its middleware, which runs in the worker


@dataclass
class Call:
    """Something that only the worker can do for the job. It is answered with an `Outcome`."""

    name: str
    arguments: tuple[Any, ...]


class ChildTraceback(Exception):
    """The cause of an error from a child process: it shows where that was raised."""


class Unpicklable:
    """Stands in for a result that cannot leave its process, and so could not be stored either."""


@dataclass
class Outcome:
    """A value or an error. It is pickled apart, since the other side may be unable to load it."""

    pickled: bytes
    error: tuple[str, str, str] | None = None  # its type's name, its message and its traceback
    is_final: bool = False

    @classmethod
    def of(cls, value: object) -> Outcome:
        return cls(_pickled(value))

    @classmethod
    def of_error(cls, error: BaseException) -> Outcome:
        trace = "".join(traceback.format_exception(error))
        described = type(error).__name__, _message(error), trace
        return cls(_pickled(_portable(error)), described, isinstance(error, Bury))

    def unwrap(self) -> Any:
        try:
            value = pickle.loads(self.pickled)
        except Exception:
            value = Unpicklable()
        if self.error is None:
            return value
        name, message, trace = self.error
        if not isinstance(value, BaseException) or _message(value) != message:
            value = type(name, (Bury if self.is_final else Exception,), {})(message)
        raise value from ChildTraceback(f"\n{trace.rstrip()}")


def _pickled(value: object) -> bytes:
    try:
        return pickle.dumps(value)
    except Exception:
        return pickle.dumps(Unpicklable())


def _portable(error: BaseException) -> object:
    """Pickle calls an error's class with its `args`, which its own `__init__` may not take."""
    with suppress(Exception):
        if _message(pickle.loads(pickle.dumps(error))) == _message(error):
            return error
    return _WithoutInit(error)


@dataclass
class _WithoutInit:
    error: BaseException

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self.error)
        return kind.__new__, (kind,), vars(self.error) | {"args": self.error.args}


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<unprintable>"
