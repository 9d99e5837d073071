"""The one rule for payloads, results and signals: each is read back before it is stored."""

import dataclasses
import types
import typing
from collections import abc
from contextlib import suppress
from enum import Enum
from functools import cache
from typing import Any, Self, is_typeddict

from queuety_async.codec import encoding, records
from queuety_async.codec.annotations import unwrap
from queuety_async.codec.differences import describe_change, difference, parts_of, unstorable_part
from queuety_async.codec.encoding import MISFITS, SHALLOW, decode, encode, encode_bounded, reason_of
from queuety_async.codec.misfits import Misfit, Unknown, UnknownField, label, place
from queuety_async.codec.models import Model
from queuety_async.codec.shapes import Choices, Entries, Foreign, Items, Shape
from queuety_async.codec.unions import Union
from queuety_async.errors import InvalidJob


class Codec:
    """Writes and reads the values of one type. `what` and `root` name a value in its errors."""

    def __init__(self, shape: Shape) -> None:
        """Raise `NameError` or `TypeError` for a type that cannot be resolved or read."""
        self.shape = shape
        for part in shape.reachable(lambda part: not isinstance(part, Model)):
            if type(part) in (Shape, Foreign):
                encoding.decoder(part.annotation)
        self._native = shape.native_decode
        self._may_drop = shape.drops_unknown_fields

    @classmethod
    def of(cls, annotation: Any) -> Self:
        return cls(shape_of(annotation))

    def dump(self, what: str, root: str, value: object, limit: int = 0) -> tuple[bytes, Any]:
        """Return the value's JSON and what will be read from it, or raise `InvalidJob`."""
        try:
            written = value if self._native else self.shape.write(value)
            encoded = encode_bounded(what, written, limit)
            if len(encoded) > SHALLOW and encoding.is_too_deep(encoded):
                raise RecursionError
            arrives = self._native(encoded) if self._native else self._read(encoded)
            if (self._native and arrives == value) or not (found := difference(value, arrives)):
                return encoded, arrives
        except InvalidJob:
            raise
        except (Misfit, *MISFITS) as error:
            misfit = self._cause(value, error)
            where = place(root, misfit.path)
            raise InvalidJob(f"{where} cannot be stored: {misfit.reason}") from None
        change = describe_change(found.first, found.second)
        raise InvalidJob(f"{place(root, found.path)} would not arrive as it was sent: {change}")

    def load(self, what: str, root: str, stored: str | bytes) -> Any:
        """Raise `UnknownField` rather than drop anything, and `InvalidJob` for another misfit."""
        if self._native is not None:
            try:
                value = self._native(stored)
                if not self._may_drop or encode(value) == _as_bytes(stored):
                    return value
            except MISFITS:
                pass  # the slower way says what is wrong
        try:
            return self._read(stored)
        except Misfit as misfit:
            # JSON has one kind of number, and pandas writes a column of ints with gaps as 12.0.
            with suppress(Misfit, *MISFITS):
                return self.shape.read(encoding.decode_whole_as_int(stored))
            message = f"{what} does not fit {place(root, misfit.path)}: {misfit.reason}"
            if isinstance(misfit, Unknown):
                raise UnknownField(message, _unknown_part(misfit)) from None
            raise InvalidJob(message) from None

    def _read(self, stored: str | bytes) -> Any:
        try:
            return self.shape.read(decode(stored))
        except MISFITS as error:
            raise Misfit(reason_of(error)) from None

    def _cause(self, value: object, error: Exception) -> Misfit:
        """Find the part of the value that an error of writing or reading it is about."""
        if isinstance(error, RecursionError):
            deep = (label(step) for step, part in parts_of(value).items() if _is_deep(part))
            return Misfit(reason_of(error), next(deep, ""))
        if misfit := unstorable_part(value):
            return misfit
        try:
            self._read(encode(self.shape.write(value)))
        except Misfit as misfit:
            return misfit
        except MISFITS:
            pass
        return Misfit(reason_of(error))


def shape_of(annotation: Any) -> Shape:
    annotation = unwrap(annotation)
    try:
        hash(annotation)
    except TypeError:  # for the metadata of an `Annotated` inside it
        return _new_shape(annotation)
    return _shared_shape(annotation)


def _new_shape(annotation: Any) -> Shape:
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return Union(annotation, shape_of)
    if origin is typing.Literal and any(isinstance(choice, Enum) for choice in arguments):
        return Choices(annotation, shape_of)
    if not isinstance(origin, type):
        return Shape(annotation, shape_of)
    if hasattr(origin, "__pydantic_root_model__"):
        return Model(annotation, shape_of)
    if dataclasses.is_dataclass(origin):
        return records.Dataclass(annotation, shape_of)
    if hasattr(origin, "__struct_fields__") or hasattr(origin, "__attrs_attrs__"):
        return Foreign(annotation, shape_of)
    if is_typeddict(origin):
        return records.TypedDict(annotation, shape_of)
    if issubclass(origin, tuple) and hasattr(origin, "_fields"):
        return records.NamedTuple(annotation, shape_of)
    if origin.__module__ in ("builtins", "collections", "collections.abc"):
        if issubclass(origin, abc.Mapping):
            return Entries(annotation, shape_of, *(*arguments, Any, Any)[:2])
        if issubclass(origin, abc.Collection) and origin not in (str, bytes, bytearray, memoryview):
            otherwise = set if issubclass(origin, abc.Set) else list
            build = origin if origin in (tuple, frozenset) else otherwise
            return Items(annotation, shape_of, build, arguments or (Any, ...))
    return Shape(annotation, shape_of)


_shared_shape = cache(_new_shape)


def _as_bytes(stored: str | bytes) -> bytes:
    return stored.encode() if isinstance(stored, str) else stored


def _is_deep(part: object) -> bool:
    try:
        return encoding.is_too_deep(encode_bounded("it", [part]))
    except MISFITS:
        return True


def _unknown_part(unknown: Unknown) -> str:
    """Name it the same for every item of a list, so that such jobs wait together."""
    if unknown.kind != "field":
        return f"the {unknown.kind} {place(unknown.name, ())!r}"
    fields = [step for step in (*unknown.path, f".{unknown.name}") if step.startswith(".")]
    return f"the field {place('', fields)!r}"


#: For values with no annotation: only plain JSON passes.
JSON = Codec.of(Any)
