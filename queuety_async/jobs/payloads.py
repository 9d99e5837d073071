"""Payloads: each is decoded again before it is stored, so it arrives equal or is refused."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec.structs import asdict

from queuety_async import values
from queuety_async.errors import InvalidJob
from queuety_async.jobs import codec


def dump_dict(handler: str, payload: object) -> tuple[bytes, int]:
    """A handler-style payload as JSON, and its fingerprint."""
    if not isinstance(payload, dict):
        if isinstance(payload, Mapping):
            return dump_dict(handler, dict(payload))
        raise InvalidJob(f"the payload of {handler!r} must be a dict, not {values.brief(payload)}")
    try:
        encoded = codec.encode_bounded("the payload", payload)
        arrives = codec.decode(encoded)
        intact = arrives == payload
    except InvalidJob:
        raise
    except codec.MISFITS:
        intact = False
    if not intact:
        for key, value in payload.items():
            what = f"the payload key {values.brief(key)} of {handler!r}"
            _check_field(f"{what}, which must be a string,", key, str)
            _check_field(what, value, Any)
        raise InvalidJob(f"the payload of {handler!r} is not plain JSON")
    if len(encoded) > codec.SHALLOW:
        _check_depth(handler, payload, encoded)
    return encoded, codec.fingerprint(handler, arrives)


class Fields:
    """The payload of a job class: the parameters of its `__init__`."""

    def __init__(self, cls: type) -> None:
        self._cls = cls
        parameters = list(inspect.signature(cls).parameters.values())
        self._types = _annotations(cls, parameters)
        for name, annotation in self._types.items():
            try:
                codec.decoder(annotation)
            except (NameError, *codec.MISFITS) as error:
                raise InvalidJob(
                    f"{cls.__name__}.{name} has a type that JSON cannot carry: {error}"
                ) from None
        shape = [
            (p.name, codec.decodable(self._types[p.name]), self._default(p)) for p in parameters
        ]
        self._shape = msgspec.defstruct(cls.__name__, shape, kw_only=True)
        self._decode = codec.decoder(self._shape).decode
        declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        self._derived = [field.name for field in declared if field.compare and not field.init]
        self._may_change = bool(self._derived) or _has_own_init(cls)

    def dump(self, handler: str, job: object) -> tuple[bytes, int]:
        try:
            fields = {name: getattr(job, name) for name in self._types}
        except AttributeError as error:
            raise InvalidJob(
                f"{self._cls.__name__}.__init__ must keep its parameter {error.name!r} "
                "as an attribute of that name"
            ) from None
        try:
            encoded = codec.encode_bounded("the payload", fields)
            arrives = asdict(self._decode(encoded))
            intact = arrives == fields or codec.alike(fields, arrives)
        except InvalidJob:
            raise
        except codec.MISFITS:
            intact = False
        if not intact:
            for name, annotation in self._types.items():
                _check_field(f"{self._cls.__name__}.{name}", fields[name], annotation)
            raise InvalidJob(f"the payload of {self._cls.__name__} cannot be stored as JSON")
        if len(encoded) > codec.SHALLOW:
            _check_depth(self._cls.__name__, fields, encoded)
        if self._may_change:
            self._check_rebuilt(job, fields, encoded)
        return encoded, codec.fingerprint(handler, arrives)

    def load(self, encoded: str | bytes) -> Any:
        try:
            fields = self._decode(encoded)
        except msgspec.DecodeError as error:
            raise InvalidJob(f"the payload does not fit {self._cls.__name__}: {error}") from None
        return self._cls(**asdict(fields))

    def names(self) -> list[str]:
        return list(self._types)

    def _check_rebuilt(self, job: object, fields: dict[str, Any], encoded: bytes) -> None:
        """A worker runs `__init__` again, on values that have already been through it."""
        rebuilt = self.load(encoded)
        for name, value in fields.items():
            if not codec.alike(value, again := getattr(rebuilt, name)):
                raise InvalidJob(
                    f"{self._cls.__name__}.{name} is changed whenever the job is made, so a worker "
                    f"would see {values.brief(again)}, not {values.brief(value)}: "
                    "keep it as it is given"
                )
        for name in self._derived:
            if not codec.alike(getattr(job, name, None), getattr(rebuilt, name, None)):
                raise InvalidJob(
                    f"{self._cls.__name__}.{name} has init=False, so it is not stored and a worker "
                    "would see another value: remove that, or add compare=False if it is meant"
                )

    def _default(self, parameter: inspect.Parameter) -> Any:
        field = getattr(self._cls, "__dataclass_fields__", {}).get(parameter.name)
        if field is not None and field.default_factory is not dataclasses.MISSING:
            return msgspec.field(default_factory=field.default_factory)
        if parameter.default is not parameter.empty:
            return msgspec.field(default_factory=lambda: parameter.default)
        optional = type(None) in typing.get_args(self._types[parameter.name])
        return None if optional else msgspec.field()


def _has_own_init(cls: type) -> bool:
    """Whether making an instance runs any code but what `dataclass` generated."""
    code = getattr(cls.__init__, "__code__", None)  # type: ignore[misc]
    if hasattr(cls, "__post_init__"):
        return True
    return code is not None and not (
        dataclasses.is_dataclass(cls) and code.co_filename == "<string>"
    )


def _annotations(cls: type, parameters: list[inspect.Parameter]) -> dict[str, Any]:
    hints: dict[str, Any] = {}
    initialiser: Callable[..., None] = cls.__init__  # type: ignore[misc]
    try:
        if dataclasses.is_dataclass(cls):
            hints = _class_hints(cls, {parameter.name for parameter in parameters})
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


def _class_hints(cls: type, names: set[str]) -> dict[str, Any]:
    """Only these: a `ClassVar` may well have a type that is imported just for type checkers."""
    hints: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        own = {name: kind for name, kind in inspect.get_annotations(base).items() if name in names}
        holder = type(base.__name__, (), {"__annotations__": own, "__module__": base.__module__})
        nested = {name: value for name, value in vars(base).items() if name not in names}
        hints |= typing.get_type_hints(holder, localns=nested)
    return hints


def _check_depth(owner: str, fields: dict[str, Any], encoded: bytes) -> None:
    try:
        codec.check_depth("the payload", encoded)
    except InvalidJob:
        for name, value in fields.items():
            codec.check_depth(f"the field {values.brief(name)} of {owner}", codec.encode([value]))
        raise


def _check_field(what: str, value: object, annotation: Any) -> None:
    try:
        arrives = codec.decoder(annotation).decode(codec.encode_bounded("it", value))
        if codec.alike(value, arrives):
            return
    except codec.MISFITS as error:
        raise InvalidJob(f"{what} cannot be stored: {codec.misfit(error)}") from None
    raise InvalidJob(
        f"{what} would not arrive as it was sent: {values.brief(value)} "
        f"would become {values.brief(arrives)}"
    )
