"""The settings of one job, whether a class, a handler's config or a dispatch call gives them."""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any

import msgspec

from queuety_async import backoff as backoffs
from queuety_async import values
from queuety_async.errors import InvalidJob

DEFAULT_QUEUE = "default"
DEFAULT_ATTEMPTS = 3

DEBOUNCE, COLLECT, PURGED = "debounce", "collect", "purged"
PROCESS, THREAD = "process", "thread"


class Priority(IntEnum):
    """Within a queue, higher priorities start first, then older jobs."""

    LOW = 0
    NORMAL = 1
    HIGH = 2
    URGENT = 3

    @classmethod
    def of(cls, value: object, what: str = "priority") -> Priority:
        """A priority from its number or its name, in any case."""
        for priority in cls:
            if isinstance(value, str):
                if value.strip().upper() in (priority.name, str(priority.value)):
                    return priority
            elif isinstance(value, int) and not isinstance(value, bool) and value == priority:
                return priority
        raise InvalidJob(
            f"{what} must be low, normal, high, urgent or 0 to 3, not {values.brief(value)}"
        )


class Rate(msgspec.Struct, frozen=True, array_like=True, gc=False):
    max: int
    window: float
    key: str | None = None
    units: int = 1


class KeyRule(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What a dispatch does about another job of its key. The key is in the job's fingerprint."""

    kind: str  # "debounce", "collect", or until when it is unique
    wait: float = 0
    max_wait: float | None = None
    field: str = ""
    size: int = 0
    max_bytes: int = 0
    fingerprint: int = 0  # if it is debounced and not ordered: leads a retry to the latest payload

    @property
    def merges(self) -> bool:
        return self.kind in (DEBOUNCE, COLLECT)

    @property
    def option(self) -> str:
        return self.kind if self.merges else "unique"


class Options(msgspec.Struct, omit_defaults=True, gc=False):
    """None leaves a setting to the next in precedence."""

    queue: str | None = None
    priority: int | None = None
    max_attempts: int | None = None
    backoff: backoffs.Backoff | None = None
    timeout: float | None = None
    rate_limit: Rate | None = None
    concurrency_group: str | None = None
    concurrency_limit: int | None = None
    cost_units: int | None = None
    executor: str | None = None
    # Only a producer reads those from here on. They decide where the job's row waits.
    fair_key: str | None = None
    order_key: str | None = None
    on_burial: str | None = None
    expires_after: float | None = None


class StoredOptions(Options, omit_defaults=True):
    """What a dispatch call adds to a job. It is stored in the job's row."""

    after: tuple[int, ...] = ()
    catch: str | None = None
    scheduled_for: float | None = None
    budgets: tuple[int, ...] = ()  # the workflows that pay for the jobs that this one starts
    depth: int = 0  # the workflows above it
    step: bool = False  # a workflow waits for its result
    workflow: bool = False  # its producer knew it to be one
    estimate: int | None = None  # what its dispatch took from the budgets
    merge: KeyRule | None = None
    held_keys: tuple[str, ...] = ()  # the order keys of this workflow, and of those above it


NO_OPTIONS = StoredOptions()
POLICY_FIELDS = Options.__struct_fields__.index("fair_key")
LIMIT_SETTINGS = ("rate_limit", "concurrency_group", "concurrency_limit", "cost_units")
_decode_options = msgspec.json.Decoder(StoredOptions).decode


def read_options(stored: str | None) -> StoredOptions:
    return NO_OPTIONS if stored is None else _decode_options(stored)


def read_options_leniently(stored: str | None) -> StoredOptions:
    """For code that serves many jobs. A damaged row fails its own attempt, elsewhere."""
    try:
        return read_options(stored)
    except msgspec.DecodeError:
        return NO_OPTIONS


def collected_field(stored: str | None) -> str | None:
    """Return the field that a job collects, if it does."""
    merge = read_options_leniently(stored).merge if stored and COLLECT in stored else None
    return merge.field if merge is not None and merge.kind == COLLECT else None


def debounce_key(stored: str | None) -> int:
    """Return the fingerprint of the key whose latest payload a retry of the job takes, or 0."""
    merge = read_options_leniently(stored).merge if stored and DEBOUNCE in stored else None
    return 0 if merge is None else merge.fingerprint


def rate_limit(what: str, value: object) -> Rate:
    if isinstance(value, str) or not isinstance(value, Sequence) or len(value) not in (2, 3, 4):
        raise InvalidJob(
            f"{what} must be (max, window), (max, window, key) or (max, window, key, units), "
            f"not {values.brief(value)}"
        )
    given = Rate(*value)
    return Rate(
        values.count(f"the max of {what}", given.max),
        values.positive_seconds(f"the window of {what}", given.window),
        None if given.key is None else values.key(f"the key of {what}", given.key),
        values.units(f"the units of {what}", given.units),
    )


def on_burial(what: str, value: object) -> str:
    if value not in ("block", "skip"):
        raise InvalidJob(f"{what} must be 'block' or 'skip', not {values.brief(value)}")
    return str(value)


def executor(what: str, value: object) -> str:
    if value != PROCESS:
        raise InvalidJob(f"{what} must be 'process' or None, not {values.brief(value)}")
    return PROCESS


CHECKS: dict[str, Callable[[str, object], Any]] = {
    "queue": values.queue_name,
    "priority": lambda what, value: Priority.of(value, what).value,
    "max_attempts": values.count,
    "backoff": backoffs.checked,
    "timeout": values.positive_seconds,
    "rate_limit": rate_limit,
    "concurrency_group": values.key,
    "concurrency_limit": values.count,
    "cost_units": values.units,
    "executor": executor,
    "fair_key": values.key,
    "order_key": values.key,
    "on_burial": on_burial,
    "expires_after": values.positive_seconds,
}


def from_config(owner: str, config: object) -> Options:
    if not isinstance(config, Mapping):
        raise InvalidJob(f"the config of {owner!r} must be a dict, not {values.brief(config)}")
    for key in config.keys() - CHECKS.keys():
        hint = "use 'max_attempts'" if key == "tries" else values.suggestion(key, CHECKS)
        raise InvalidJob(f"the config of {owner!r} has the unknown key {key!r}; {hint}")
    given = {key: value for key, value in config.items() if value is not None}
    return Options(**{key: CHECKS[key](f"{key} of {owner!r}", given[key]) for key in given})
