"""What a worker reports about a job that it holds."""

import traceback
from collections.abc import Sequence
from enum import StrEnum

from msgspec import Struct

from queuety_async import values
from queuety_async.inserts.draft import Draft
from queuety_async.limits.demands import Demand

MAX_MESSAGE = 4000
MAX_TRACEBACK = 16_000
_CAUSES_NAMED = 3
_FORMATTED_KEPT = 200
_formatted: dict[object, str] = {}


class ErrorText(Struct, frozen=True):
    type: str
    message: str
    traceback: str = ""

    @classmethod
    def of(cls, error: BaseException) -> ErrorText:
        first, *others = _causes(error)
        try:
            also = (f"{type(other).__name__}: {other}" for other in others[:_CAUSES_NAMED])
            message = str(first) + (
                f" (and {len(others)} more: {'; '.join(also)})" if others else ""
            )
            trace = _format(error)
        except BaseException:  # its own __str__, or one in its chain, raised
            message, trace = "<unprintable>", "".join(traceback.format_tb(error.__traceback__))
        return cls(
            values.printable(type(first).__name__, values.MAX_NAME_LENGTH),
            values.printable(message, MAX_MESSAGE),
            values.printable(trace, MAX_TRACEBACK),
        )

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


def _format(error: BaseException) -> str:
    """Formatting frames costs more than most jobs do, and many failures share the same ones."""
    if error.__cause__ or error.__context__ or isinstance(error, BaseExceptionGroup):
        return "".join(traceback.format_exception(error))
    place, link = [], error.__traceback__
    while link is not None:
        place.append((link.tb_frame.f_code.co_filename, link.tb_frame.f_code, link.tb_lasti))
        link = link.tb_next
    if (frames := _formatted.get(key := tuple(place))) is None:
        if len(_formatted) >= _FORMATTED_KEPT:
            _formatted.clear()
        heading = ["Traceback (most recent call last):\n"] if place else []
        frames = _formatted[key] = "".join(heading + traceback.format_tb(error.__traceback__))
    return frames + "".join(traceback.format_exception_only(error))


def _causes(error: BaseException) -> list[BaseException]:
    """A task group's own message names none of the errors in it."""
    if isinstance(error, BaseExceptionGroup):
        return [cause for inner in error.exceptions for cause in _causes(inner)]
    return [error]


class StepKind(StrEnum):
    RUN = "run"
    RUN_ALL = "run_all"
    SLEEP = "sleep"
    SIGNAL = "signal"
    RACE = "race"
    STEP = "step"
    # These two only mark a place among the steps.
    PATCH = "patch"
    CANCEL = "cancel"


class Entry(Struct):
    """An entry of a race. One that is neither a signal nor a sleep is the next of its children."""

    keyword: str
    signal: str | None = None
    duration: float | None = None


class StepRequest(Struct):
    """The next thing that a workflow waits for."""

    number: int
    kind: StepKind
    budget: int | None
    children: Sequence[Draft] = ()
    signal: str = ""
    duration: float | None = None
    identities: Sequence[int] = ()  # what a replay knows each child by
    entries: Sequence[Entry] = ()
    is_tolerant: bool = False


class Report(Struct):
    """It counts only while the job still has this claim's token, so it is safe to repeat."""

    job_id: int
    token: int


class Completed(Report):
    result: str | None = None
    note: str | None = None
    is_workflow: bool = False


class Failed(Report):
    error: ErrorText
    max_attempts: int
    retry_in: float | None  # None buries it
    has_hook: bool
    charges: Sequence[Demand] = ()
    failed_step: int | None = None


class Snoozed(Report):
    duration: float
    key: str | None


class Suspended(Report):
    step: StepRequest


class Released(Report):
    """Given back unfinished, with its attempt refunded."""


class Declined(Report):
    """This worker cannot run it. Unless it lacks the handler, `wanted` says what worker could."""

    wanted: str | None = None
    cost: int | None = None


class StartRequest(Report):
    """A reserved job that the worker will start if its limits allow."""

    demands: Sequence[Demand]
    max_attempts: int
