"""The error for an optional dependency that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Put it round the imports that an extra provides, so that a failure says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise ModuleNotFoundError(
            f"{package} is not installed; it comes with the {extra!r} extra. "
            f'In your clone of queuety-async, run: pip install ".[{extra}]"',
            name=error.name,
        ) from None
