"""Results: a handler's return value, stored and read back as the type that it is annotated with."""

import inspect
import typing
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

from queuety_async.codec import JSON, Codec, UnknownField
from queuety_async.codec.annotations import return_type, substitute, type_arguments
from queuety_async.codec.encoding import check_size
from queuety_async.errors import InvalidJob, ResultUnavailable

# The note of a job that was completed by its `transaction()`, and then failed to return.
NEVER_RETURNED = "its handler did not return after its transaction had committed"
_ANNOTATE = "; a result arrives as the type in its handler's return annotation, or else as JSON"


class Results:
    """How one handler's results are stored."""

    def __init__(self, annotation: Callable[[], Any] = lambda: Any) -> None:
        self._annotation = annotation  # resolved late: it may name a class defined further down

    @cached_property
    def codec(self) -> Codec:
        try:
            return JSON if self._is_none else Codec.of(self._annotation())
        except (NameError, TypeError) as error:
            raise InvalidJob(f"the type of its result cannot be used: {error}") from None

    def check(self) -> None:
        """Raise `InvalidJob` if the annotation cannot be honoured."""
        _ = self.codec

    def dump(self, value: object, limit: int) -> str:
        """Raise `InvalidJob` unless the value will be read back as it is."""
        codec = self.codec
        try:
            encoded, _ = codec.dump("its result", "its result", value, limit)
        except InvalidJob as error:
            could_be_typed = codec.shape is JSON.shape and "would not arrive" in str(error)
            raise InvalidJob(f"{error}{_ANNOTATE if could_be_typed else ''}") from None
        check_size("its result", encoded, limit)
        return encoded.decode()

    def load(self, job_id: int, stored: str | None, note: str | None) -> Any:
        """Raise `ResultUnavailable`, caused by `UnknownField` if other code might read it."""
        try:
            if note is not None and not (note == NEVER_RETURNED and self._is_none):
                raise InvalidJob(note)
            return None if stored is None else self.codec.load("its result", "its type", stored)
        except (InvalidJob, NameError) as error:
            cause = error if isinstance(error, UnknownField) else None
            raise ResultUnavailable(f"job {job_id} completed, but {error}") from cause

    @property
    def _is_none(self) -> bool:
        return self._annotation() in (None, type(None))


UNTYPED = Results()


def function_result(function: Any, owner: type | None = None) -> Any:
    """Return the annotation of what a handler gives once it has been awaited."""
    if not inspect.isroutine(function):
        function = getattr(function, "func", type(function).__call__)  # a partial, or an object
    annotation = return_type(function, owner)
    origin = typing.get_origin(annotation)
    if isinstance(origin, type) and issubclass(origin, Awaitable):
        return typing.get_args(annotation)[-1]
    return Any if annotation is inspect.Signature.empty else annotation


def class_result(cls: type[Any]) -> Any:
    """Return the annotation of a job's `handle`, or else the `T` of `Job[T]`."""
    given = type_arguments(cls)
    owner = next(base for base in cls.__mro__ if "handle" in vars(base))
    if (annotation := function_result(cls.handle, owner)) is not Any:
        return substitute(annotation, given.get(owner, {}))
    root = next(base for base in reversed(cls.__mro__) if "handler_aliases" in vars(base))
    return next(iter(given.get(root, {}).values()), Any)
