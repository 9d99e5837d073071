"""How long a failed job waits before its next attempt."""

from collections.abc import Callable, Sequence
from datetime import timedelta

from queuety_async import values
from queuety_async.errors import InvalidJob

Backoff = str | tuple[float, ...]

_STRATEGIES: dict[str, Callable[[int], float]] = {
    "exponential": lambda failed: min(2 ** min(failed, 7) * 30, 3600),
    "linear": lambda failed: min(failed * 60, values.MAX_SECONDS),
    "fixed": lambda failed: 60,
}


def checked(what: str, value: object, error: values.Refusal = InvalidJob) -> Backoff:
    if isinstance(value, str):
        if (strategy := value.strip().lower()) in _STRATEGIES:
            return strategy
    elif isinstance(value, int | float | timedelta):
        return (values.seconds(what, value, error),)
    elif isinstance(value, Sequence) and value:
        return tuple(values.seconds(what, delay, error) for delay in value)
    raise error(
        f"{what} must be 'exponential', 'linear', 'fixed' or a list of delays, "
        f"not {values.brief(value)}"
    )


def delay_after(backoff: Backoff, failed: int) -> float:
    """The wait that follows failed run number `failed`, counted from 1."""
    if isinstance(backoff, str):
        return _STRATEGIES[backoff](failed)
    return backoff[min(failed, len(backoff)) - 1]
