"""Gates as operators know them."""

import re

from queuety_async import values
from queuety_async.errors import ConfigurationError

_WITH_WINDOW = re.compile(r"(rate|failures):(\d+\.?\d*(?:e[+-]\d+)?):(.+)")
_WITHOUT = re.compile(r"(group|queue-budget|group-budget|snooze):(.+)")
_FORMS = (
    "group:NAME, rate:SECONDS:KEY, failures:SECONDS:KEY, snooze:KEY, queue-budget:QUEUE or "
    "group-budget:GROUP"
)


def limit_name(gate: str) -> str:
    """A gate's name may spell a long window with an exponent."""
    found = _WITH_WINDOW.fullmatch(gate)
    return gate if found is None else f"{found[1]}:{float(found[2]):.15g}:{found[3]}"


def gate_named(name: object) -> str:
    kind, _, subject = (name.strip() if isinstance(name, str) else "").partition(":")
    spelled = f"{kind.lower()}:{subject}"
    if found := _WITH_WINDOW.fullmatch(spelled):
        key = values.name("a limit's key", found[3], ConfigurationError)
        return f"{found[1]}:{float(found[2]):g}:{key}"
    if found := _WITHOUT.fullmatch(spelled):
        return f"{found[1]}:{values.name('the name of a limit', found[2], ConfigurationError)}"
    raise ConfigurationError(f"a limit's name is {_FORMS}, not {values.brief(name)}")


def describe(gate: str) -> str:
    kind, _, subject = limit_name(gate).partition(":")
    window, _, key = subject.partition(":")
    is_long = _WITH_WINDOW.fullmatch(gate) and float(window) > 120 and float(window) % 60 == 0
    window = values.spoken(float(window)) if is_long else f"{window} s"
    return {
        "group": f"the concurrency limit of group {subject!r}",
        "queue-budget": f"the cost budget of queue {subject!r}",
        "group-budget": f"the cost budget of group {subject!r}",
        "rate": f"the {window} rate limit of {key!r}",
        "snooze": f"a snooze of the rate key {subject!r}",
        "failures": f"the {window} failure throttle of {key!r}",
    }.get(kind, gate)
