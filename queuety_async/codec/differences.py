"""Finding where two values differ, and saying so without quoting what may be secret."""

import dataclasses
import math
from collections import deque
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Number
from typing import Any, NamedTuple

from queuety_async import values
from queuety_async.codec.encoding import MISFITS, encode, encode_sorted, reason_of
from queuety_async.codec.misfits import Misfit, label

_SCALARS = frozenset((str, int, float, bool, bytes, type(None)))
_BUILT_IN = _SCALARS | {dict, list, tuple, set, frozenset}
_HARMLESS = (Number, Enum, date, time, timedelta, type(None))


class Difference(NamedTuple):
    path: tuple[str, ...]
    first: object
    second: object


def is_model(value: object) -> bool:
    return hasattr(type(value), "__pydantic_root_model__")


def parts_of(value: Any, *, scalars: bool = True) -> Mapping[Any, Any]:
    """Return the fields of a record, or the items of a collection, by name or position."""
    parts: Mapping[Any, Any]
    if type(value) in _SCALARS:
        return {}
    if isinstance(value, list | tuple | deque | set | frozenset):
        if not scalars and _SCALARS.issuperset(map(type, value)):
            return {}
        items = sorted(value, key=encode_sorted) if isinstance(value, set | frozenset) else value
        parts = dict(enumerate(items))
    elif is_model(value):
        fields = {name: getattr(value, name, None) for name in type(value).model_fields}
        parts = fields | (value.__pydantic_extra__ or {}) | (value.__pydantic_private__ or {})
    elif dataclasses.is_dataclass(type(value)):
        parts = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    else:
        parts = value if isinstance(value, Mapping) else {}
    return parts if scalars else {k: v for k, v in parts.items() if type(v) not in _SCALARS}


def difference(first: Any, second: Any) -> Difference | None:
    """Return the first place at which they differ.

    It is stricter than `==`, which may ignore a record's class or some of its fields. It is more
    lenient for a local time in the hour that a clock repeats, which equals no time of another zone.
    """
    kinds = type(first), type(second)
    if kinds[0] in _SCALARS:
        return None if first == second else Difference((), first, second)
    if kinds[0] is not kinds[1]:
        # An enum member or a defaultdict may arrive as the built-in value that it equals.
        if kinds[1] not in _BUILT_IN or first != second:
            return Difference((), first, second)
    elif isinstance(first, datetime):
        same = first.utcoffset() == second.utcoffset() and not first - second
        return None if same or first == second else Difference((), first, second)
    if kinds[0] is list and _SCALARS.issuperset(map(type, first)) and first == second:
        return None
    before, after = parts_of(first), parts_of(second)
    if not before or len(before) != len(after):
        return None if first == second else Difference((), first, second)
    if before.keys() != after.keys():
        for key, other_key in zip(before, after, strict=True):
            if difference(key, other_key):
                return Difference((), first, second)
        after = dict(zip(before, after.values(), strict=True))
    for step, part in before.items():
        if found := difference(part, after[step]):
            return Difference((label(step), *found.path), found.first, found.second)
    return None


def describe_change(sent: object, arrived: object) -> str:
    if hasattr(sent, "get_secret_value"):
        return f"a {type(sent).__name__} is masked when it is stored, so pass a reference to it"
    before, after = _describe(sent), _describe(arrived)
    if before == after and isinstance(sent, Mapping):
        return "its keys would change"
    return f"{before} would become {'a different one' if before == after else after}"


def unstorable_part(value: object) -> Misfit | None:
    """Return the first part that JSON has no place for."""
    if isinstance(value, float) and not math.isfinite(value):
        return Misfit(f"JSON has no {value}")
    if isinstance(value, Decimal) and value.is_nan():
        return Misfit("NaN equals nothing, so it cannot arrive equal")
    try:
        parts = parts_of(value)
        for step, part in parts.items():
            if misfit := unstorable_part(part):
                return Misfit(misfit.reason, label(step), *misfit.path)
        encode(dict.fromkeys(parts) if parts else value)
    except MISFITS as error:
        return Misfit(reason_of(error))
    return None


def _describe(value: object) -> str:
    """Numbers, times and enums are shown. Text and records may hold a password."""
    is_short = type(value) in (list, tuple, set, frozenset) and len(parts_of(value)) <= 6
    items = parts_of(value).values() if is_short else [value]
    shown = all(isinstance(item, _HARMLESS) for item in items)
    return values.brief(value) if shown else _one_of(type(value).__name__)


def _one_of(noun: str) -> str:
    return f"{'an' if noun[0] in 'AEIOaeio' else 'a'} {noun}"
