"""Numbers, times and JSON as people read them. All give plain text, which templates escape."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from zoneinfo import ZoneInfo

from queuety_async import OutputEvent, to_plain
from queuety_async.values import spoken

NOTHING = "\N{EN DASH}"
MAX_SHOWN = 20_000
MAX_PREVIEW = 160

_TOKENS = re.compile(
    r'(?P<key>"(?:[^"\\]|\\.)*"(?=:))|(?P<string>"(?:[^"\\]|\\.)*"?)'
    r'|(?P<literal>[\w.+-]+)|(?P<plain>[^"\w.+-]+)'
)


def number(value: float) -> str:
    """With thousands separators, and a fraction only where it is small enough to matter."""
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 2):g}"


def compact(value: float) -> str:
    """Short enough for a chart's axis: 1.5k."""
    for suffix, size in (("M", 1e6), ("k", 1e3)):
        if value >= size:
            return number(value / size) + suffix
    return number(value)


def percent(fraction: float) -> str:
    """A rare failure is never rounded down to none."""
    return "<0.1%" if 0 < fraction < 0.001 else f"{round(fraction * 100, 1):g}%"


def duration(seconds: float | None) -> str:
    """As in 12 ms, 1.5 s, 2 h 5 min and 3 days."""
    if seconds is None:
        return NOTHING
    if seconds < 0.001:
        return "<1 ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.5:
        return f"{seconds:.2g} s"
    return spoken(seconds)


def relative(moment: datetime) -> str:
    """As in "5 min 2 s ago" and "in 3 s"."""
    ahead = (moment - datetime.now(UTC)).total_seconds()
    if abs(ahead) < 1:
        return "just now"
    span = duration(round(abs(ahead)))
    return f"in {span}" if ahead > 0 else f"{span} ago"


def utc(moment: datetime) -> str:
    """To the second."""
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def in_zone(moment: datetime, zone: str) -> str:
    """As a schedule's owner would read it."""
    return f"{moment.astimezone(ZoneInfo(zone)):%a %d %b %H:%M %Z}"


def job_numbers(text: str) -> list[tuple[str, int | None]]:
    """The text in pieces, each with the job that it names, if any."""
    pieces = re.split(r"(\b[Jj]ob [0-9]{1,18}\b)", text)
    return [(piece, int(piece[4:]) if n % 2 else None) for n, piece in enumerate(pieces)]


def sentence(text: object) -> str:
    """An error's or a limit's description, made to stand alone."""
    words = str(text)
    return words[:1].upper() + words[1:]


def preview(payload: object) -> str:
    """One line. A payload that was cut on its way here is already the start of its JSON."""
    text = payload if isinstance(payload, str) else _json_start(payload, MAX_PREVIEW, None)
    return text[:MAX_PREVIEW]


@dataclass(frozen=True)
class Excerpt:
    """The start of a value's JSON, as pairs of a token's kind and its text."""

    tokens: list[tuple[str | None, str]]
    is_cut: bool


def excerpt(value: object) -> Excerpt:
    """At most `MAX_SHOWN` characters, whatever the value's size."""
    try:
        text = _json_start(value, MAX_SHOWN, 2)
    except TypeError:  # a result that came back as its annotated type
        text = _json_start(to_plain(value), MAX_SHOWN, 2)
    tokens = [(token.lastgroup, token[0]) for token in _TOKENS.finditer(text[:MAX_SHOWN])]
    return Excerpt(tokens, len(text) > MAX_SHOWN)


def passages(events: Sequence[OutputEvent]) -> list[tuple[OutputEvent, str]]:
    """Each attempt's run of output as one text, with its first event. Strings are joined up."""
    found = []
    for _, run in groupby(events, lambda event: (event.job_id, event.attempt)):
        own = list(run)
        texts = (e.value if isinstance(e.value, str) else f"{preview(e.value)}\n" for e in own)
        found.append((own[0], "".join(text[:MAX_SHOWN] for text in texts)[-MAX_SHOWN:]))
    return found[-20:]


def _json_start(value: object, length: int, indent: int | None) -> str:
    """More than `length` characters only if there are more."""
    text = ""
    encoder = json.JSONEncoder(ensure_ascii=False, indent=indent)
    for piece in encoder.iterencode(value):
        text += piece[: length + 1]
        if len(text) > length:
            break
    return text
