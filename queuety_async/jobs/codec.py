"""Values to JSON and back: the types that msgspec lacks, the limits, and fingerprints."""

import dataclasses
import json
import types
import typing
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from hashlib import blake2b
from pathlib import PurePath
from typing import Any

import msgspec

from queuety_async import values
from queuety_async.errors import InvalidJob
from queuety_async.jobs.context import OPEN_RUNTIMES
from queuety_async.settings import LARGEST_PAYLOAD

MAX_DEPTH = 100
SHALLOW = 2 * MAX_DEPTH  # so few bytes cannot be nested too deeply
_HEADROOM = 1024  # the encoder asks for a little more room than it uses
# What encoding or decoding raises for a value that does not fit.
MISFITS = (msgspec.MsgspecError, TypeError, ValueError, ArithmeticError, RecursionError)


def _from_custom(value: Any) -> object:
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(mode="json", by_alias=True, round_trip=True)
    raise TypeError(f"{type(value).__name__} cannot be stored as JSON")


def _for_sorting(value: Any) -> object:
    """A model's JSON would list its sets in an order that differs between processes."""
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(by_alias=True, round_trip=True)
    return _from_custom(value)


def _to_custom(kind: Any, value: object) -> object:
    if isinstance(kind, _Either | _Record):
        return kind.convert(value)
    if isinstance(kind, type) and issubclass(kind, PurePath) and isinstance(value, str):
        return kind(value)
    if hasattr(kind, "model_validate_json"):
        return kind.model_validate_json(msgspec.json.encode(value))
    if kind is object:
        return value
    raise TypeError(f"{values.brief(value)} is not a {getattr(kind, '__name__', kind)}")


class _Either(type):
    """A union that has a path or a Pydantic model in it, which msgspec would refuse."""

    members: tuple[Any, ...]

    def __instancecheck__(cls, instance: object) -> bool:
        return True

    def convert(cls, value: object) -> object:
        for member in cls.members:
            try:
                return decoder(member).decode(msgspec.json.encode(value))
            except msgspec.ValidationError:
                continue
        raise TypeError(f"{values.brief(value)} fits no member of its union")


class _Record(type):
    """A dataclass that has such a union among its fields."""

    dataclass: type
    hints: dict[str, Any]

    def __instancecheck__(cls, instance: object) -> bool:
        return True

    def convert(cls, value: object) -> object:
        if not isinstance(value, dict):
            raise TypeError(f"{values.brief(value)} is not a {cls.dataclass.__name__}")
        stored = [f.name for f in dataclasses.fields(cls.dataclass) if f.init and f.name in value]
        return cls.dataclass(
            **{name: decoder(cls.hints[name]).decode(encode(value[name])) for name in stored}
        )


def decodable(annotation: Any) -> Any:
    """The annotation in a form that msgspec accepts."""
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        try:
            msgspec.json.Decoder(annotation)
        except TypeError:
            hints = typing.get_type_hints(annotation)
            return _Record("Record", (), {"dataclass": annotation, "hints": hints})
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        members = tuple(map(decodable, arguments))
        custom = any(
            isinstance(msgspec.inspect.type_info(member), msgspec.inspect.CustomType)
            for member in members
        )
        if custom:
            return _Either("Either", (), {"members": members})
        return typing.Union[members]  # noqa: UP007
    if arguments and isinstance(origin, type) and issubclass(origin, Iterable):
        return types.GenericAlias(origin, tuple(map(decodable, arguments)))
    return annotation


@cache
def decoder(annotation: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(decodable(annotation), dec_hook=_to_custom)


encode = msgspec.json.Encoder(enc_hook=_from_custom).encode
decode = msgspec.json.Decoder().decode
_encode_into = msgspec.json.Encoder(enc_hook=_from_custom).encode_into
_encode_sorted = msgspec.json.Encoder(enc_hook=_for_sorting, order="sorted").encode
_new_digest = blake2b(digest_size=8).copy  # copying is quicker than making one


def encode_bounded(what: str, value: object, limit: int = 0) -> bytes:
    """Give up soon after `limit` bytes, by default the most that any open app accepts.

    A small value that repeats a reference, as YAML's anchors do, can be terabytes of JSON.
    """
    room = 400
    while True:
        buffer = bytearray(room)
        pin = memoryview(buffer)  # a bytearray cannot grow while it has a view
        try:
            _encode_into(value, buffer)
        except BufferError:
            limits = (runtime.settings.max_payload_bytes for runtime in tuple(OPEN_RUNTIMES))
            limit = limit or max(limits, default=LARGEST_PAYLOAD)
            if room > limit + _HEADROOM:
                raise InvalidJob(f"{what} is too large; max_payload_bytes is {limit:,}") from None
            room = min(room * 16, limit + 2 * _HEADROOM)
        else:
            del pin
            return bytes(buffer)


def to_plain(value: object) -> Any:
    """Any record, payload or result as dicts, lists, strings and numbers, ready for JSON."""
    return decode(encode(value))


def fingerprint(handler: str, payload: object) -> int:
    """Equal for equal payloads of one handler, whatever the order of their keys."""
    try:
        canonical = _encode_sorted(payload)
    except TypeError:  # keys that are not strings, or a set whose members have no order
        canonical = _encode_sorted(to_plain(_with_sorted_sets(payload)))
    digest = _new_digest()
    digest.update(handler.encode() + canonical)
    return int.from_bytes(digest.digest(), signed=True)


def _with_sorted_sets(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(map(_with_sorted_sets, value), key=encode)
    if isinstance(value, list | tuple):
        return list(map(_with_sorted_sets, value))
    if (parts := _named_parts(value)) is not None:
        return {name: _with_sorted_sets(part) for name, part in parts.items()}
    return value


def _named_parts(value: object) -> dict[Any, Any] | None:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, dict) else None


def alike(sent: Any, arrived: Any) -> bool:
    """`==`, but for datetimes in the hour that a clock repeats, which equal none of another zone.

    Without this, a job with a local time in it would be refused for one night a year.
    """
    if sent == arrived:
        return True
    if type(sent) is not type(arrived):
        return False
    if isinstance(sent, datetime):
        return sent.utcoffset() == arrived.utcoffset() and not sent - arrived
    if isinstance(sent, list | tuple):
        return len(sent) == len(arrived) and all(map(alike, sent, arrived))
    before, after = _named_parts(sent), _named_parts(arrived)
    if before is None or after is None or before.keys() != after.keys():
        return False
    return all(alike(before[name], after[name]) for name in before)


def check_depth(what: str, encoded: bytes) -> None:
    if len(encoded) <= SHALLOW or encoded.count(b"[") + encoded.count(b"{") <= MAX_DEPTH:
        return
    level = [decode(encoded)]
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) is dict or type(inner) is list
        ]
        if not level:
            return
    raise InvalidJob(f"{what} is nested more than {MAX_DEPTH} levels deep")


def check_size(what: str, encoded: bytes, limit: int) -> None:
    if len(encoded) > limit:
        raise InvalidJob(f"{what} is {len(encoded):,} bytes; max_payload_bytes is {limit:,}")


def misfit(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"it contains itself or is nested more than {MAX_DEPTH} levels deep"
    return values.printable(str(error), 500)


def encode_value(what: str, value: object, limit: int) -> str:
    """A result or a signal. Unlike a payload, it may come back as its nearest JSON type."""
    try:
        encoded = encode_bounded(what, value, limit)
        check_size(what, encoded, limit)
        if b"null" in encoded:  # which is also what msgspec makes of NaN and infinity
            plain = msgspec.to_builtins(value, str_keys=True, enc_hook=_from_custom)
            json.dumps(plain, allow_nan=False)
        if encoded[0] in b"[{":
            check_depth(what, encoded)
    except InvalidJob:
        raise
    except MISFITS as error:
        raise InvalidJob(f"{what} cannot be stored: {misfit(error)}") from None
    return encoded.decode()
