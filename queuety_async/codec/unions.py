"""The shape of a union. Where two members look alike in JSON, a tag names the record's class."""

import typing
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from queuety_async.codec.differences import difference
from queuety_async.codec.encoding import MISFITS
from queuety_async.codec.misfits import Misfit, Unknown
from queuety_async.codec.records import TYPE, Record, marked
from queuety_async.codec.shapes import Shape


class Union(Shape):
    @cached_property
    def parts(self) -> Sequence[Shape]:
        shapes = [self._resolve(member) for member in typing.get_args(self.annotation)]
        return [m for shape in shapes for m in (shape.parts if type(shape) is Union else [shape])]

    @cached_property
    def is_tagged(self) -> bool:  # type: ignore[override]
        return bool(self._tags)

    @cached_property
    def needs_python(self) -> bool:  # type: ignore[override]
        return self.is_tagged

    def write(self, value: Any) -> object:
        if (record := self._records.get(type(value))) is not None:
            written = record.write(value)
            return marked(written, TYPE, self._tags[record]) if record in self._tags else written
        for member in self._of_kind(dict if isinstance(value, Mapping) else list):
            if member not in self._records.values():
                return member.write(value)
        return value

    def read(self, stored: Any) -> Any:
        if self._is_flat:
            return super().read(stored)
        if type(stored) is dict and TYPE in stored and self._records:
            return self._named(stored[TYPE]).read(stored)
        fits, errors = [], []
        for member in self.parts:
            try:
                fits.append((member, member.read(stored)))
            except RecursionError:
                raise
            except (Misfit, *MISFITS) as error:
                errors += [error] if member.kind is type(stored) else []
        if self.is_tagged:  # a record would have been written with its tag
            fits = [fit for fit in fits if fit[0] not in self._tags] or fits
        if fits:
            return _only(fits, stored) if type(stored) in (dict, list) else fits[0][1]
        for refusal in errors:
            if isinstance(refusal, Unknown) or len(errors) == 1:
                raise refusal
        raise Misfit("it fits no member of its union")

    def screen(self, stored: Any) -> Any:
        members = self._of_kind(type(stored))
        if self.is_tagged and type(stored) in (dict, list):
            return self.read(stored)
        return members[0].screen(stored) if len(members) == 1 else stored

    def _of_kind(self, kind: type | None) -> list[Shape]:
        return [member for member in self.parts if member.kind is kind]

    def _named(self, tag: object) -> Record:
        named = [record for record in self._records.values() if tag in record.names]
        if len(named) > 1:
            raise Misfit(f"two members of its union are called {tag!r}")
        if not named:
            raise Unknown("class", str(tag), (record.names[0] for record in self._records.values()))
        return named[0]

    @cached_property
    def _records(self) -> dict[type, Record]:
        return {m.cls: m for m in self.parts if isinstance(m, Record) and m.has_class}

    @cached_property
    def _tags(self) -> dict[Record, str]:
        """Each record that has a lookalike, and the shortest name that only it has."""
        tags = {}
        for record in self._records.values():
            if len(self._of_kind(record.kind)) > 1:
                taken = {n for r in self._records.values() if r is not record for n in r.names}
                tags[record] = next((n for n in record.names if n not in taken), record.names[-1])
        return tags


def _only(fits: list[tuple[Shape, Any]], stored: Any) -> Any:
    """Choose among the members that untagged JSON fits, or refuse to guess."""
    exact = [(m, value) for m, value in fits if not isinstance(m, Record) or _has_all(m, stored)]
    (_, first), *others = exact or fits
    for _, other in others:
        if difference(first, other) is not None:
            one, another = type(first).__name__, type(other).__name__
            raise Misfit(f'it fits both {one} and {another}: say which, as in "{TYPE}": "{one}"')
    return first


def _has_all(record: Record, stored: Any) -> bool:
    return len(stored) >= len(record.fields)
