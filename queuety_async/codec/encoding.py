"""JSON encoding through msgspec: the types that it lacks, and the limits on size and depth."""

from pathlib import PurePath
from typing import Any

import msgspec

from queuety_async import values
from queuety_async.errors import InvalidJob
from queuety_async.settings import LARGEST_PAYLOAD

MAX_DEPTH = 100
SHALLOW = 2 * MAX_DEPTH  # so few bytes cannot be nested too deeply
_HEADROOM = 1024  # the encoder asks for a little more room than it uses
# What encoding or decoding raises for a value that does not fit.
MISFITS = (msgspec.MsgspecError, TypeError, ValueError, ArithmeticError, RecursionError)

#: The `max_payload_bytes` of each open app. A payload is encoded before its app is known.
SIZE_LIMITS: dict[object, int] = {}


def _from_custom(value: Any) -> object:
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(mode="json", by_alias=True, round_trip=True)
    if getattr(value, "shape", None) == () and type(item := value.item()) is not type(value):
        return item  # one of NumPy's scalars
    raise TypeError(f"{type(value).__name__} cannot be stored as JSON")


def _to_custom(kind: Any, value: object) -> object:
    if isinstance(kind, type) and issubclass(kind, PurePath) and isinstance(value, str):
        return kind(value)
    if kind is object:
        return value
    raise TypeError(f"{getattr(kind, '__name__', kind)} cannot be read from JSON")


def decoder(annotation: Any) -> msgspec.json.Decoder[Any]:
    """Raise `TypeError` if msgspec cannot decode this annotation."""
    return msgspec.json.Decoder(annotation, dec_hook=_to_custom)


encode = msgspec.json.Encoder(enc_hook=_from_custom).encode
encode_sorted = msgspec.json.Encoder(enc_hook=_from_custom, order="sorted").encode
decode = msgspec.json.Decoder().decode
_encode_into = msgspec.json.Encoder(enc_hook=_from_custom).encode_into


def _whole_as_int(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


decode_whole_as_int = msgspec.json.Decoder(float_hook=_whole_as_int).decode


def to_plain(value: object) -> Any:
    """Return any record, payload or result as dicts, lists, strings and numbers."""
    return decode(encode(value))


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
            limit = limit or max(tuple(SIZE_LIMITS.values()), default=LARGEST_PAYLOAD)
            if room > limit + _HEADROOM:
                raise InvalidJob(f"{what} is too large; max_payload_bytes is {limit:,}") from None
            room = min(room * 16, limit + 2 * _HEADROOM)
        else:
            del pin
            return bytes(buffer)


def check_size(what: str, encoded: bytes, limit: int) -> None:
    if len(encoded) > limit:
        raise InvalidJob(f"{what} is {len(encoded):,} bytes; max_payload_bytes is {limit:,}")


def is_too_deep(encoded: bytes) -> bool:
    if encoded[0] not in b"[{" or encoded.count(b"[") + encoded.count(b"{") <= MAX_DEPTH:
        return False
    level = [decode(encoded)]
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) is dict or type(inner) is list
        ]
        if not level:
            return False
    return True


def reason_of(error: BaseException) -> str:
    """Say why a value does not fit. Pydantic's own message would quote the whole record."""
    if isinstance(error, RecursionError):
        return f"it contains itself or is nested more than {MAX_DEPTH} levels deep"
    text = str(error)
    if hasattr(error, "error_count") and (errors := error.errors()):  # type: ignore[attr-defined]
        text = "; ".join(f"{e['msg']} at {'.'.join(map(str, e['loc']))!r}" for e in errors[:3])
    return values.printable(text, 500)
