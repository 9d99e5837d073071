"""An app's settings: a keyword, else `QUEUETY_<NAME>` in the environment, else the default."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol, TypedDict

import msgspec

from queuety_async import backoff, values
from queuety_async.errors import ConfigurationError
from queuety_async.values import Duration

# Both databases refuse a value of a gigabyte, and one statement carries several.
LARGEST_PAYLOAD = 256 * 1024 * 1024


class SqlAlchemyUrl(Protocol):
    def render_as_string(self, hide_password: bool = True) -> str: ...


class PydanticUrl(Protocol):
    def unicode_string(self) -> str: ...


type DatabaseUrl = str | SqlAlchemyUrl | PydanticUrl


class SettingValues(TypedDict, total=False):
    """The settings as keywords. None leaves one to the environment or its default."""

    schema: str | None
    pool_size: int | None
    retry_backoff: str | Sequence[Duration] | None
    max_execution_time: Duration | None
    stale_timeout: Duration | None
    shutdown_grace: Duration | None
    poll_interval: Duration | None
    retention_days: float | None
    max_payload_bytes: int | None
    queue_cost_budgets: Mapping[str, int] | None
    group_cost_budgets: Mapping[str, int] | None
    auto_migrate: bool | None


@dataclass(frozen=True, slots=True)
class Settings:
    """The settings in force, checked, with durations in seconds."""

    database_url: str | None = field(default=None, repr=False)
    schema: str = "queuety"
    pool_size: int = 10
    retry_backoff: backoff.Backoff = "exponential"
    max_execution_time: float = 300
    stale_timeout: float = 30
    shutdown_grace: float = 25
    poll_interval: float = 1
    retention_days: float = 7
    max_payload_bytes: int = 16 * 1024 * 1024
    queue_cost_budgets: Mapping[str, int] = field(default_factory=dict)
    group_cost_budgets: Mapping[str, int] = field(default_factory=dict)
    auto_migrate: bool = True

    @property
    def database_deadline(self) -> float:
        """How long a statement may go unanswered: short enough to reconnect within a lease."""
        return min(max(self.stale_timeout / 3, 3), 10)


def load_settings(keywords: Mapping[str, object]) -> Settings:
    for unknown in keywords.keys() - _RULES.keys():
        raise ConfigurationError(
            f"there is no setting {unknown!r}; {values.suggestion(unknown, _RULES)}"
        )
    found = {}
    for setting, (check, parse) in _RULES.items():
        variable = f"QUEUETY_{setting.upper()}"
        if (value := keywords.get(setting)) is not None:
            found[setting] = check(setting, value, ConfigurationError)
        elif text := os.environ.get(variable, "").strip():
            found[setting] = check(variable, parse(text), ConfigurationError)
    return Settings(**found)


def days(what: str, value: object, error: values.Refusal) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 36500:
        raise error(f"{what} must be a number of days from 0 to 36500, not {values.brief(value)}")
    return value


def _url(what: str, value: object, error: values.Refusal) -> str:
    # The value may hold a password, so no message quotes it.
    if hasattr(value, "render_as_string"):  # SQLAlchemy's, whose str() hides the password
        value = value.render_as_string(hide_password=False)
    elif hasattr(value, "unicode_string"):  # Pydantic's
        value = value.unicode_string()
    if not isinstance(value, str):
        raise error(f"{what} must be a string, not a {type(value).__name__}")
    if not re.match(r"\s*[A-Za-z][A-Za-z0-9+_]*://", value):
        raise error(f"{what} must be a URL, such as sqlite:///jobs.db or postgresql://host/name")
    return value.strip()


def _schema(what: str, value: object, error: values.Refusal) -> str:
    if not isinstance(value, str) or not re.fullmatch("[A-Za-z_][A-Za-z0-9_]{0,62}", value):
        raise error(f"{what} must be 1 to 63 letters, digits or _, not {values.brief(value)}")
    return value


def _lease(what: str, value: object, error: values.Refusal) -> float:
    if (lease := values.seconds(what, value, error)) < 0.1:
        raise error(f"{what} must be at least 0.1 seconds, or no worker could keep its jobs")
    return lease


def _payload_bytes(what: str, value: object, error: values.Refusal) -> int:
    if (size := values.count(what, value, error)) > LARGEST_PAYLOAD:
        raise error(f"{what} must be at most 256 MiB")
    return size


def _budgets(what: str, value: object, error: values.Refusal) -> dict[str, int]:
    if not isinstance(value, Mapping):
        raise error(
            f'{what} must map each name once to its cost units, as in {{"llm": 40}}, '
            f"not {values.brief(value)}"
        )
    return {
        values.name(f"a name in {what}", name, error): values.count(f"{what}[{name!r}]", n, error)
        for name, n in value.items()
    }


def _flag(what: str, value: object, error: values.Refusal) -> bool:
    if not isinstance(value, bool):
        raise error(f"{what} must be true or false, not {values.brief(value)}")
    return value


def _as_number(text: str) -> object:
    """Here and below, text that cannot be read stays text, for the check to refuse by name."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def _as_backoff(text: str) -> object:
    delays = [_as_number(delay) for delay in text.strip("[]").replace(",", " ").split()]
    return text if any(isinstance(delay, str) for delay in delays) else delays


def _as_budgets(text: str) -> object:
    if text.startswith("{"):
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(text)
        return text
    pairs = [entry.rpartition("=") for entry in text.split(",") if entry.strip()]
    budgets = {name.strip(): _as_number(units) for name, sign, units in pairs if sign}
    return budgets if len(budgets) == len(pairs) else text


def _as_flag(text: str) -> object:
    if text.lower() in ("1", "true", "yes", "on"):
        return True
    return False if text.lower() in ("0", "false", "no", "off") else text


_Check = Callable[[str, object, values.Refusal], Any]
_RULES: dict[str, tuple[_Check, Callable[[str], object]]] = {
    "database_url": (_url, str),
    "schema": (_schema, str),
    "pool_size": (values.count, _as_number),
    "retry_backoff": (backoff.checked, _as_backoff),
    "max_execution_time": (values.positive_seconds, _as_number),
    "stale_timeout": (_lease, _as_number),
    "shutdown_grace": (values.seconds, _as_number),
    "poll_interval": (values.positive_seconds, _as_number),
    "retention_days": (days, _as_number),
    "max_payload_bytes": (_payload_bytes, _as_number),
    "queue_cost_budgets": (_budgets, _as_budgets),
    "group_cost_budgets": (_budgets, _as_budgets),
    "auto_migrate": (_flag, _as_flag),
}
