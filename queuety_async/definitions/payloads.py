"""Payloads: a job class's fields, or a handler's dict."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import asdict

from queuety_async import values
from queuety_async.codec import Codec, decode, difference
from queuety_async.codec.annotations import field_types, signature
from queuety_async.codec.differences import describe_change
from queuety_async.codec.encoding import decoder
from queuety_async.codec.fingerprints import canonical, fingerprint
from queuety_async.codec.misfits import at, place
from queuety_async.codec.records import Dataclass, Record, default_of, is_generated
from queuety_async.codec.typed import shape_of
from queuety_async.errors import InvalidJob

_DICT = Codec.of(dict[str, Any])


def dump_dict(handler: str, payload: object) -> tuple[bytes, int]:
    """Return a handler-style payload as JSON, and its fingerprint."""
    if not isinstance(payload, dict):
        if isinstance(payload, Mapping):
            return dump_dict(handler, dict(payload))
        kind = type(payload).__name__
        raise InvalidJob(f"the payload of {handler!r} must be a dict, not a {kind}")
    try:
        encoded, arrives = _DICT.dump("the payload", "payload", payload)
    except InvalidJob as error:
        for key in payload:
            if not isinstance(key, str):
                raise InvalidJob(
                    f"the payload key {values.brief(key)} of {handler!r} must be a string"
                ) from None
        raise InvalidJob(f"for {handler!r}, {error}") from None
    return encoded, fingerprint(handler, arrives)


class Fields:
    """The payload of a job class: the parameters of its `__init__`."""

    def __init__(self, cls: type) -> None:
        self._cls = cls
        self._name = cls.__name__
        shape = _Parameters(cls)
        self.names = list(shape.types)
        for name, annotation in shape.types.items():
            try:
                Codec.of(annotation)
            except (NameError, TypeError) as error:
                raise InvalidJob(
                    f"{cls.__name__}.{name} has a type that JSON cannot carry: {error}"
                ) from None
        self._codec = Codec(shape)
        self._is_native = shape.native_decode is not None
        declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        self._derived = [field.name for field in declared if field.compare and not field.init]
        self._may_change = bool(self._derived) or _has_own_init(cls)
        nested = [part.cls for part in shape.reachable() if isinstance(part, Dataclass)]
        declared += tuple(field for record in nested for field in dataclasses.fields(record))
        #: Whether two jobs can be `==` and yet have different fingerprints.
        self.ignores_some = not self._is_native or not all(field.compare for field in declared)

    def dump(self, handler: str, job: object) -> tuple[bytes, int]:
        """Return the job's payload as JSON, and its fingerprint."""
        fields = self._of(job)
        encoded, arrives = self._codec.dump("the payload", self._name, fields)
        if self._may_change:
            self._check_rebuilt(job, fields, encoded)
        if self._is_native:
            try:
                return encoded, fingerprint(handler, arrives)
            except TypeError:
                pass  # msgspec cannot sort it
        return encoded, fingerprint(handler, canonical(decode(encoded), fields))

    def load(self, encoded: str | bytes) -> Any:
        return self._cls(**self._codec.load("the payload", self._name, encoded))

    def compared(self, job: object, encoded: bytes) -> Any:
        """Return the part of the job's dumped payload that `==` looks at, as plain JSON."""
        value = job if dataclasses.is_dataclass(job) else self._of(job)
        return canonical(decode(encoded), value, compared_only=True)

    def _of(self, job: object) -> dict[str, Any]:
        try:
            return {name: getattr(job, name) for name in self.names}
        except AttributeError as error:
            raise InvalidJob(
                f"{self._name}.__init__ must keep its parameter {error.name!r} "
                "as an attribute of that name"
            ) from None

    def _check_rebuilt(self, job: object, fields: dict[str, Any], encoded: bytes) -> None:
        """A worker runs `__init__` again, on values that have already been through it."""
        rebuilt = self.load(encoded)
        if found := difference(fields, self._of(rebuilt)):
            raise InvalidJob(
                f"{place(self._name, found.path)} is changed whenever the job is made, so in a "
                f"worker {describe_change(found.first, found.second)}: keep it as it is given"
            )
        for name in self._derived:
            before, after = getattr(job, name, None), getattr(rebuilt, name, None)
            if before != after and difference(before, after):
                raise InvalidJob(
                    f"{self._name}.{name} has init=False, so it is not stored and a worker "
                    "would see another value: remove that, or add compare=False if it is meant"
                )


class _Parameters(Record):
    """The shape of a class's arguments, as a dict."""

    def __init__(self, cls: type) -> None:
        super().__init__(cls, shape_of)
        self._parameters = list(signature(cls).parameters.values())
        self.types = _annotations(cls, self._parameters)

    @property
    def drops_unknown_fields(self) -> bool:
        return any(part.has_records for part in self.parts)

    def write(self, value: Any) -> object:
        return {name: at(name, shape.write, value[name]) for name, shape in self.fields.items()}

    def _field_types(self) -> dict[str, Any]:
        return self.types

    def _decoder(self) -> Callable[[bytes | str], Any]:
        defaults = {name: msgspec.field(default_factory=f) for name, f in self._defaults.items()}
        fields = [(n, t, defaults.get(n) or msgspec.field()) for n, t in self.types.items()]
        struct = msgspec.defstruct("Fields", fields, kw_only=True, forbid_unknown_fields=True)
        decode_struct = decoder(struct).decode
        return lambda stored: asdict(decode_struct(stored))

    @cached_property
    def _defaults(self) -> Mapping[str, Callable[[], object]]:
        return {p.name: make for p in self._parameters if (make := self._default(p))}

    def _default(self, parameter: inspect.Parameter) -> Callable[[], object] | None:
        field = getattr(self.cls, "__dataclass_fields__", {}).get(parameter.name)
        if field is not None and field.default_factory is not dataclasses.MISSING:
            return default_of(field)
        if parameter.default is not parameter.empty:
            return lambda: parameter.default
        return (lambda: None) if type(None) in typing.get_args(self.types[parameter.name]) else None


def _has_own_init(cls: type) -> bool:
    """Return whether making an instance runs any code but what `dataclass` generated."""
    initialiser = cls.__init__  # type: ignore[misc]
    if hasattr(cls, "__post_init__"):
        return True
    generated = dataclasses.is_dataclass(cls) and is_generated(initialiser)
    return hasattr(initialiser, "__code__") and not generated


def _annotations(cls: type, parameters: list[inspect.Parameter]) -> dict[str, Any]:
    hints: dict[str, Any] = {}
    initialiser: Callable[..., None] = cls.__init__  # type: ignore[misc]
    try:
        if dataclasses.is_dataclass(cls):
            hints = field_types(cls, {parameter.name for parameter in parameters})
        if any(parameter.name not in hints for parameter in parameters):
            hints |= typing.get_type_hints(initialiser)
    except NameError as error:
        raise InvalidJob(
            f"a field of {cls.__name__} has a type that its module does not import: {error}"
        ) from None
    for parameter in parameters:
        named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if not named or parameter.name not in hints:
            raise InvalidJob(
                f"the parameter {parameter.name!r} of {cls.__name__} must be a named one "
                "with a type annotation"
            )
    return {parameter.name: hints[parameter.name] for parameter in parameters}
