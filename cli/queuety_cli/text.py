"""Values as text that is safe to show."""

import re
from datetime import datetime

# Control characters, line separators, overrides of the writing direction, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Greedy up to the last @, since a password that was not percent-encoded may have one too.
_PASSWORD_IN_URL = re.compile(r"(://[^\s:/]*:)\S+@")
_PASSWORD_OPTION = re.compile(r"(password=)[^\s&]+", re.IGNORECASE)
_UNITS = {"d": 86400, "h": 3600, "min": 60, "s": 1}


def inert(text: str) -> str:
    """One line that no terminal obeys: control characters are spelled as escapes."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def indented(text: str) -> str:
    """Inert lines, indented so that none can pass for a line of our own."""
    return "\n".join(f"    {inert(line.expandtabs(4))}" for line in text.rstrip().split("\n"))


def without_passwords(text: str) -> str:
    """The text with the password of any URL or connection string starred out."""
    return _PASSWORD_OPTION.sub(r"\1***", _PASSWORD_IN_URL.sub(r"\1***@", text))


def duration(seconds: float | None) -> str | None:
    """In the largest unit that it fills."""
    if seconds is None:
        return None
    unit, size = next(((u, size) for u, size in _UNITS.items() if seconds >= size), ("ms", 0.001))
    return f"{round(seconds / size, 1):g} {unit}"


def moment(instant: datetime) -> str:
    """In local time, with its offset."""
    return instant.astimezone().isoformat(" ", "seconds")
