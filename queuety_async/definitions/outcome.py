"""How an attempt ended. Storage, logs, metrics and traces all read this one record."""

from dataclasses import dataclass
from enum import StrEnum


class OutcomeKind(StrEnum):
    """What the end of an attempt means for its job."""

    COMPLETED = "completed"
    RETRIED = "retried"
    BURIED = "buried"
    SNOOZED = "snoozed"
    SUSPENDED = "suspended"  # a workflow waits
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"  # its worker stopped, or lost its lease


@dataclass(frozen=True, slots=True)
class Outcome:
    """The end of an attempt. `error` is the exception that it failed with, if it failed."""

    kind: OutcomeKind
    error: BaseException | None = None
