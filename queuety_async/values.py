"""Checks for the small values that users hand us: durations, counts and names."""

import re
import reprlib
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from uuid import UUID

from queuety_async.errors import InvalidJob, QueuetyError

Duration = float | timedelta
type Key = str | int | UUID

MAX_SECONDS = 100 * 366 * 86400
MAX_COUNT = 1_000_000_000
MAX_NAME_LENGTH = 200

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_UNPRINTABLE_IN_PROSE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring, _BRIEF.maxother = 2, 60, 80

Refusal = type[QueuetyError]


def seconds(what: str, value: object, error: Refusal = InvalidJob) -> float:
    """A duration of zero or more, as seconds."""
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, bool) or not isinstance(number, int | float):
        raise error(f"{what} must be a number of seconds or a timedelta, not {brief(value)}")
    if not 0 <= number <= MAX_SECONDS:
        raise error(f"{what} must be between 0 seconds and 100 years, not {brief(value)}")
    return float(number)


def positive_seconds(what: str, value: object, error: Refusal = InvalidJob) -> float:
    if (number := seconds(what, value, error)) == 0:
        raise error(f"{what} must be more than 0 seconds")
    return number


def count(what: str, value: object, error: Refusal = InvalidJob, *, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= MAX_COUNT:
        wanted = f"a whole number from {least} to {MAX_COUNT:,}"
        raise error(f"{what} must be {wanted}, not {brief(value)}")
    return int(value)


def name(what: str, value: object, error: Refusal = InvalidJob) -> str:
    if not isinstance(value, str) or not value.strip():
        raise error(f"{what} must be a non-empty string, not {brief(value)}")
    if len(value) > MAX_NAME_LENGTH:
        raise error(f"{what} is longer than {MAX_NAME_LENGTH} characters: {brief(value)}")
    if _UNPRINTABLE.search(value):
        raise error(f"{what} has a control character or a lone surrogate: {brief(value)}")
    return str.__str__(value)  # an enum member becomes its plain value


def units(what: str, value: object, error: Refusal = InvalidJob) -> int:
    return count(what, value, error, least=0)


def key(what: str, value: object) -> str:
    """A name, or the id of a tenant or a record."""
    is_id = isinstance(value, int | UUID) and not isinstance(value, bool)
    return name(what, format(value) if is_id else value)


def queue_name(what: str, value: object, error: Refusal = InvalidJob) -> str:
    """A name that a worker can be asked to serve, on the command line too."""
    queue = name(what, value, error)
    if queue == "*" or "," in queue or queue != queue.strip():
        raise error(f"{what} cannot be '*', contain a comma, or start or end in a space: {queue!r}")
    return queue


def timestamp(what: str, value: object) -> float:
    if not isinstance(value, datetime):
        raise InvalidJob(f"{what} must be a datetime, not {brief(value)}")
    if value.utcoffset() is None:
        raise InvalidJob(f"{what} must have a time zone, such as tzinfo=UTC: {value.isoformat()}")
    if not 1970 <= value.year <= 9000:
        raise InvalidJob(f"{what} must be in the years 1970 to 9000, not {value.year}")
    return value.timestamp()


def instant(moment: float) -> datetime:
    return datetime.fromtimestamp(moment, UTC)


def printable(text: str, limit: int) -> str:
    """Text that any database stores and no terminal obeys, cut in the middle if long."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
    return _UNPRINTABLE_IN_PROSE.sub(lambda found: ascii(found[0])[1:-1], text)


def brief(value: object) -> str:
    try:
        return _BRIEF.repr(value)
    except ValueError:  # an int of more digits than Python will print
        return f"a huge {type(value).__name__}"


def suggestion(word: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or else all of them."""
    choices = sorted(known)
    if close := get_close_matches(str(word), choices, n=1):
        return f"did you mean {close[0]!r}?"
    return f"use one of {', '.join(choices)}"


def counted(count: int, noun: str) -> str:
    """As in "1 job" and "1,200 jobs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spoken(seconds: float) -> str:
    """A duration of a second or more, in its two largest units: "3 days", "2 h 5 min"."""
    left, parts = round(seconds), list[str]()
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        whole, left = divmod(left, size)
        if len(parts) == 1 and left * 2 >= size > 1:
            return spoken(round(seconds) + size - left)
        if whole or parts:
            parts.append(
                f"{whole:,} {'day' if (whole, size) == (1, 86400) else unit}" if whole else ""
            )
    return " ".join(parts[:2]).strip() or "0 s"
