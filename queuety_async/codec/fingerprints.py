"""Fingerprints: one number for equal payloads, whatever the order of their keys and sets."""

import dataclasses
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from queuety_async.codec.differences import is_model, parts_of
from queuety_async.codec.encoding import encode_sorted
from queuety_async.codec.records import UNSET, VALUE

_new_digest = blake2b(digest_size=8).copy  # copying is quicker than making one


def fingerprint(handler: str, payload: object) -> int:
    """Raise `TypeError` for keys that are not strings, or a set whose members have no order."""
    digest = _new_digest()
    digest.update(handler.encode() + encode_sorted(payload))
    return int.from_bytes(digest.digest(), signed=True)


def canonical(stored: Any, value: Any, *, compared_only: bool = False) -> Any:
    """Return a value's plain JSON with its sets in order.

    With `compared_only`, also leave out what `==` ignores: fields with `compare=False`, and which
    of a model's fields were set.
    """
    if type(stored) not in (dict, list):
        return stored
    if is_model(value) and value.__pydantic_root_model__:
        value = value.root
    if type(stored) is list:
        if not isinstance(value, list | tuple | set | frozenset) or len(value) != len(stored):
            return stored
        pairs = zip(stored, value, strict=True)
        items = [canonical(item, part, compared_only=compared_only) for item, part in pairs]
        return sorted(items, key=encode_sorted) if isinstance(value, set | frozenset) else items
    parts, ignored = _by_stored_key(stored, value), _ignored(value) if compared_only else ()
    entries = {
        key: canonical(item, parts.get(key), compared_only=compared_only)
        for key, item in stored.items()
        if key not in ignored
    }
    return entries[VALUE] if entries.keys() == {VALUE} else entries


def _by_stored_key(stored: dict[str, Any], value: Any) -> Mapping[str, Any]:
    if isinstance(value, Mapping):  # its keys may have become strings
        return dict(zip(reversed(stored), reversed([*value.values()]), strict=False))
    parts = {**parts_of(value), VALUE: value}
    for name, field in type(value).model_fields.items() if is_model(value) else ():
        parts[field.serialization_alias or name] = parts[name]
    return parts


def _ignored(value: Any) -> set[str]:
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return {UNSET, *(field.name for field in fields if not field.compare)}
