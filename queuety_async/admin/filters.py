"""The filter that lists, counts and bulk actions share."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, TypedDict

from msgspec.structs import replace

from queuety_async import codec, values
from queuety_async.dispatch.pending import MAX_JOB_ID, checked_meta
from queuety_async.errors import ConfigurationError, InvalidJob
from queuety_async.limits.names import gate_named
from queuety_async.runtime import Database
from queuety_async.storage.jobs import JobQuery, JobStatus

_MAX_SEARCH = 500
# A status code is kept, since it tells a refusal from an outage.
_PARTICULARS = re.compile(
    r"(?P<code>(?i:http|status|code|error|returned|response)\W{0,3}[1-5]\d\d\b|Errno \d+)"
    r"|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\S+@\S+|\d+"
)


class OtherFilterKeywords(TypedDict, total=False):
    """For `retry_buried`, whose first argument is the queue."""

    status: JobStatus | str | None
    #: Its name, or the short name of its class.
    handler: str | None
    meta: Mapping[str, values.Key] | None
    parent: int | None
    #: The limit that holds it.
    limit_name: str | None
    #: Text in its payload or its last error, in any letter case.
    search: str | None
    #: What it was buried for, as `buried_groups` gives it.
    error: str | None
    #: Bounds on its id.
    before: int | None
    after: int | None
    #: It leaves out the jobs that have ended since.
    ended_before: datetime | None


class FilterKeywords(OtherFilterKeywords, total=False):
    """A job must match all that are given."""

    queue: str | None


class FilterError(ConfigurationError):
    """One keyword of a filter cannot be used."""

    field = ""


class Filter(NamedTuple):
    query: JobQuery
    error: str | None = None

    @property
    def is_tallied(self) -> bool:
        """Whether the tallies give its count."""
        query = self.query
        plain = JobQuery(query.limit, None, query.status, query.queue, query.handler)
        return self.error is None and replace(query, cut_at=None) == plain

    @property
    def is_empty(self) -> bool:
        return self.error is None and self.query == JobQuery(self.query.limit)

    def of_status(self, status: JobStatus) -> Filter | None:
        """Return the part of it that has this status, if any could."""
        fits = self.query.status in (None, status)
        return Filter(replace(self.query, status=status.value), self.error) if fits else None


def checked_filter(given: Mapping[str, object]) -> Filter:
    checked = {}
    for field, value in given.items():
        if field not in _CHECKS:
            raise TypeError(f"there is no filter {field!r}; {values.suggestion(field, _CHECKS)}")
        try:
            checked[field] = None if value is None else _CHECKS[field](value)
        except (ConfigurationError, InvalidJob) as cause:
            (error := FilterError(str(cause))).field = field
            raise error from None
    names = {"parent": "parent_id", "limit_name": "gate"}
    signature = checked.pop("error", None)
    query = JobQuery(values.MAX_COUNT, **{names.get(k, k): v for k, v in checked.items()})
    if signature is not None and query.status is None:
        query = replace(query, status=JobStatus.BURIED.value)
    return Filter(query, signature)


def error_signature(note: str | None) -> str:
    """Return an error's first line without the numbers and addresses that tell its jobs apart."""
    line = (note or "").partition("\n")[0][:300]
    return " ".join(_PARTICULARS.sub(lambda found: found["code"] or "#", line).split()) or "?"


async def resolved(database: Database, wanted: Filter) -> tuple[Filter, int]:
    """Return it with its handler's full name, and at most how many jobs can match."""
    query, tallies = wanted.query, await database.read(lambda tx: tx.counts())
    names = {tally.handler for tally in tallies}
    if (short := query.handler) is not None and short not in names:
        found = sorted(name for name in names if _is_short_for(short.strip(), name))
        if found[1:]:
            error = FilterError(f"{short.strip()!r} could be {' or '.join(found[:5])}")
            error.field = "handler"
            raise error
        query = replace(query, handler=found[0] if found else short.strip())
    there_are = sum(
        getattr(tally, status, 0)
        for tally in tallies
        if query.queue in (None, tally.queue) and query.handler in (None, tally.handler)
        for status in ([query.status] if query.status else JobStatus)
    )
    return Filter(query, wanted.error), max(there_are, 0)


def _is_short_for(short: str, name: str) -> bool:
    """Only a class has a short name: "send" must never come to mean "email.send"."""
    is_class = name.rpartition(".")[2][:1].isupper()
    return is_class and f".{name.lower()}".endswith(f".{short.lower()}")


def _status(value: object) -> str:
    if (wanted := str(value).strip().lower()) not in list(JobStatus):
        hint = values.suggestion(wanted, map(str, JobStatus))
        raise ConfigurationError(f"there is no status {values.brief(value)}; {hint}")
    return wanted


def _meta(value: object) -> str | None:
    if not isinstance(value, Mapping):
        raise ConfigurationError(f"meta must be a dict of labels, not {values.brief(value)}")
    return codec.encode(checked_meta(value)).decode() if value else None


def _text(what: str, value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= _MAX_SEARCH:
        raise ConfigurationError(
            f"{what} must be 1 to {_MAX_SEARCH} characters, not {values.brief(value)}"
        )
    if values.printable(value, _MAX_SEARCH * 2) != value:
        raise ConfigurationError(f"{what} has a control character: {values.brief(value)}")
    return value.strip()


def _id(what: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int):
        raise ConfigurationError(f"{what} must be a job's id, not {values.brief(value)}")
    return min(max(value, 0), MAX_JOB_ID)


_CHECKS: dict[str, Callable[[object], Any]] = {
    "status": _status,
    "queue": lambda value: values.name("queue", value).strip(),
    "handler": partial(values.name, "handler"),
    "meta": _meta,
    "parent": partial(_id, "parent"),
    "limit_name": gate_named,
    "search": partial(_text, "search"),
    "error": partial(_text, "error"),
    "before": partial(_id, "before"),
    "after": partial(_id, "after"),
    "ended_before": partial(values.timestamp, "ended_before"),
}
