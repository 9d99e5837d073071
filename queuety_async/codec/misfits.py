"""The errors of reading stored JSON as a type, and the place in the value that they name."""

from collections.abc import Callable, Iterable
from typing import Any

from queuety_async import values
from queuety_async.codec.encoding import MISFITS, reason_of
from queuety_async.errors import InvalidJob

_LONGEST_PATH = 200


class Misfit(Exception):
    """One part of a value does not fit its type."""

    def __init__(self, reason: str, *path: str) -> None:
        self.reason = reason
        self.path = path


class Unknown(Misfit):
    """The stored JSON has a field or a class that this code does not know."""

    def __init__(self, kind: str, name: str, known: Iterable[str]) -> None:
        choices = list(known)
        hint = values.suggestion(name, choices) if choices else "it has none"
        super().__init__(f"it has no {kind} {values.brief(name)}; {hint}")
        self.kind, self.name = kind, name


class UnknownField(InvalidJob):
    """Reading the value would drop a part of it. Other code may know that part."""

    def __init__(self, message: str, unknown: str) -> None:
        super().__init__(message)
        self.unknown = unknown  # such as "the field 'dry_run'"


def at(step: str | int, function: Callable[[Any], Any], value: object) -> Any:
    """Call `function` on one part of a value, and add that part's place to any error."""
    try:
        return function(value)
    except Misfit as misfit:
        misfit.path = (label(step), *misfit.path)
        raise
    except RecursionError:
        raise
    except MISFITS as error:
        raise Misfit(reason_of(error), label(step)) from None


def label(step: object) -> str:
    return f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{step!r}]"


def place(root: str, path: Iterable[str]) -> str:
    """Spell a path from its root, as in `Order.lines[2].price`."""
    return values.printable((root + "".join(path)).removeprefix("."), _LONGEST_PATH)
