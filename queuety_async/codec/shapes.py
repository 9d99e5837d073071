"""A shape is a type annotation that can write its values as JSON and read them back.

msgspec does the work wherever it can. Shapes add what it leaves out: they refuse unknown fields,
tell the records of a union apart, and carry Pydantic models.
"""

import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

from queuety_async.codec.encoding import decoder, encode, to_plain
from queuety_async.codec.misfits import Misfit, Unknown, at, label

Resolve = Callable[[Any], "Shape"]


class Shape:
    """On its own, a type with no parts, such as `int` or `Path`."""

    kind: type | None = None  # `dict` or `list`, if that is what its JSON is
    is_record = False
    is_tagged = False  # a union whose JSON names the member
    needs_python = False  # msgspec and `==` alone would lose something of it

    def __init__(self, annotation: Any, resolve: Resolve) -> None:
        self.annotation = annotation
        self._resolve = resolve  # parts are resolved late, since a type can contain itself

    @property
    def parts(self) -> Iterable[Shape]:
        return ()

    def reachable(self, through: Callable[[Shape], bool] = lambda _: True) -> Iterator[Shape]:
        """Yield this shape and all that are inside it, once each."""
        seen, waiting = {self}, [self]
        while waiting:
            yield (shape := waiting.pop())
            if through(shape):
                waiting += (new := {*shape.parts} - seen)
                seen |= new

    @cached_property
    def has_records(self) -> bool:
        return any(shape.is_record for shape in self.reachable())

    @property
    def drops_unknown_fields(self) -> bool:
        """Whether `native_decode` would."""
        return self.has_records

    @cached_property
    def has_tags(self) -> bool:
        return any(shape.is_tagged for shape in self.reachable())

    @cached_property
    def native_decode(self) -> Callable[[bytes | str], Any] | None:
        """msgspec's decoder, if it can read the whole shape."""
        if any(shape.needs_python for shape in self.reachable()):
            return None
        try:
            return self._decoder()
        except TypeError, NameError, RecursionError:  # the last for an alias that contains itself
            return None

    def write(self, value: Any) -> object:
        """Return what to encode. A value of another type is left as it is, to be refused later."""
        return value

    def read(self, stored: Any) -> Any:
        """Build a value from plain JSON."""
        return (self.native_decode or self._decoder())(encode(stored))

    def screen(self, stored: Any) -> Any:
        """Prepare plain JSON for a Pydantic model: upgrade records, and refuse unknown fields."""
        return stored

    def _decoder(self) -> Callable[[bytes | str], Any]:
        return decoder(self.annotation).decode

    @cached_property
    def _is_flat(self) -> bool:
        return not self.has_records and self.native_decode is not None


class Foreign(Shape):
    """A msgspec struct or an attrs class. msgspec reads it, and may drop fields."""

    is_record = True

    def read(self, stored: Any) -> Any:
        value = super().read(stored)
        _refuse_dropped(stored, to_plain(value))
        return value


def _refuse_dropped(stored: Any, kept: Any, *path: str) -> None:
    if type(stored) is type(kept) is list:
        for position, pair in enumerate(zip(stored, kept, strict=False)):
            _refuse_dropped(pair[0], pair[1], *path, label(position))
    elif type(stored) is type(kept) is dict:
        for key, part in stored.items():
            if key not in kept:
                unknown = Unknown("field", key, kept)
                unknown.path = path
                raise unknown
            _refuse_dropped(part, kept[key], *path, label(key))


class Choices(Shape):
    """A `Literal` of enum members, which msgspec cannot read."""

    needs_python = True

    def read(self, stored: Any) -> Any:
        for choice in typing.get_args(self.annotation):
            if encode(choice) == encode(stored):
                return choice
        raise Misfit("it is none of the values of its Literal")


class Items(Shape):
    """A list, set or tuple."""

    kind = list

    def __init__(
        self, annotation: Any, resolve: Resolve, build: type, items: Sequence[Any]
    ) -> None:
        super().__init__(annotation, resolve)
        self._build = build
        self._is_fixed = build is tuple and Ellipsis not in items
        self._items = [item for item in items if item is not Ellipsis]

    @cached_property
    def parts(self) -> Sequence[Shape]:
        return [self._resolve(item) for item in self._items]

    def write(self, value: Any) -> object:
        fits = isinstance(value, list | tuple | set | frozenset) and self._has_length_of(value)
        if not (self.has_records and fits):
            return value
        return [at(n, shape.write, item) for n, shape, item in self._pairs(value)]

    def read(self, stored: Any) -> Any:
        if self._is_flat:
            return super().read(stored)
        if type(stored) is not list or not self._has_length_of(stored):
            length = f" of length {len(self.parts)}" if self._is_fixed else ""
            raise Misfit(f"expected an array{length}")
        return self._build(at(n, shape.read, item) for n, shape, item in self._pairs(stored))

    def screen(self, stored: Any) -> Any:
        if not (self.has_records and type(stored) is list and self._has_length_of(stored)):
            return stored
        return [at(n, shape.screen, item) for n, shape, item in self._pairs(stored)]

    def _has_length_of(self, items: Any) -> bool:
        return not self._is_fixed or len(items) == len(self.parts)

    def _pairs(self, items: Any) -> Iterable[tuple[int, Shape, Any]]:
        shapes = self.parts if self._is_fixed else repeat(self.parts[0])
        return zip(range(len(items)), shapes, items, strict=False)


class Entries(Shape):
    """A dict."""

    kind = dict

    def __init__(self, annotation: Any, resolve: Resolve, key: Any, value: Any) -> None:
        super().__init__(annotation, resolve)
        self._key, self._value = key, value

    @cached_property
    def parts(self) -> Sequence[Shape]:
        return [self._resolve(self._value)]

    def write(self, value: Any) -> object:
        fits = self.has_records and isinstance(value, Mapping)
        return self._each(self.parts[0].write, value) if fits else value

    def read(self, stored: Any) -> Any:
        if self._is_flat:
            return super().read(stored)
        return self._each(self.parts[0].read, self._read_keys(encode(stored)))

    def screen(self, stored: Any) -> Any:
        fits = self.has_records and type(stored) is dict
        return self._each(self.parts[0].screen, stored) if fits else stored

    @cached_property
    def _read_keys(self) -> Callable[[bytes], Any]:
        return decoder(dict[self._key, Any]).decode  # type: ignore[name-defined]

    def _each(self, function: Callable[[Any], Any], entries: Mapping[Any, Any]) -> dict[Any, Any]:
        return {key: at(key, function, value) for key, value in entries.items()}
