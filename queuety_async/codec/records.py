"""The shapes of types with named fields: dataclasses, named tuples and typed dicts."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

from queuety_async.codec.annotations import field_types, substitute, type_arguments
from queuety_async.codec.misfits import Misfit, Unknown, at
from queuety_async.codec.shapes import Resolve, Shape

# Keys that are stored beside a record's fields, for what JSON cannot say by itself.
TYPE = "__type__"  # which member of its union it is
UNSET = "__unset__"  # the fields that a Pydantic model was not given
VALUE = "__value__"  # its JSON, if that is no object and so has no room for the other two


def marked(body: object, key: str, mark: object) -> dict[str, object]:
    return {key: mark, **body} if type(body) is dict else {key: mark, VALUE: body}


class Record(Shape):
    kind: type | None = dict
    is_record = True
    has_class = True  # its values are instances of `cls`

    def __init__(self, annotation: Any, resolve: Resolve) -> None:
        super().__init__(annotation, resolve)
        self.cls: Any = typing.get_origin(annotation) or annotation
        upgrades = isinstance(inspect.getattr_static(self.cls, "upgrade", None), classmethod)
        self._upgrade = self.cls.upgrade if upgrades else None
        self.needs_python = self.needs_python or upgrades

    @cached_property
    def fields(self) -> dict[str, Shape]:
        return {name: self._resolve(hint) for name, hint in self._field_types().items()}

    @property
    def parts(self) -> Iterable[Shape]:
        return self.fields.values()

    @cached_property
    def names(self) -> tuple[str, str, str]:
        """What a tag may call it, shortest first."""
        cls = self.cls
        return cls.__name__, cls.__qualname__, f"{cls.__module__}.{cls.__qualname__}"

    @property
    def keys(self) -> Mapping[str, Shape]:
        """The keys that its JSON may have."""
        return self.fields

    def write(self, value: Any) -> object:
        if type(value) is not self.cls:
            return value
        return {name: at(name, s.write, getattr(value, name)) for name, s in self.fields.items()}

    def read(self, stored: Any) -> Any:
        if type(body := self._body(stored)) is not dict:
            raise Misfit(f"expected an object, with the fields of {self.cls.__name__}")
        self._refuse_unknown(body)
        given = {name: at(name, self.fields[name].read, part) for name, part in body.items()}
        if len(given) < len(self.fields):
            given |= {name: make() for name, make in self._defaults.items() if name not in given}
            for name in self._required:
                if name not in given:
                    raise Misfit(f"it lacks the required field `{name}`")
        return self._build(given)

    def screen(self, stored: Any) -> Any:
        if type(body := self._body(stored)) is not dict:
            return body
        self._refuse_unknown(body)
        keys = self.keys
        return {k: at(k, keys[k].screen, part) if k in keys else part for k, part in body.items()}

    def _field_types(self) -> dict[str, Any]:
        raise NotImplementedError

    def _build(self, given: dict[str, Any]) -> Any:
        return given

    @cached_property
    def _defaults(self) -> Mapping[str, Callable[[], object]]:
        return {}

    @property
    def _required(self) -> Collection[str]:
        return self.fields

    def _body(self, stored: Any) -> Any:
        """Return the stored JSON without our keys, as the present class would have it."""
        if type(stored) is not dict:
            return stored
        if TYPE in stored or UNSET in stored:
            if (tag := stored.get(TYPE, self.names[0])) not in self.names:
                raise Unknown("class", str(tag), self.names[:1])
            stored = {key: part for key, part in stored.items() if key not in (TYPE, UNSET)}
            stored = stored.get(VALUE, stored)
        if self._upgrade is None or type(stored) is not dict:
            return stored
        if not isinstance(upgraded := self._upgrade(dict(stored)), dict):
            raise Misfit(f"{self.cls.__name__}.upgrade must return the payload, as a dict")
        return upgraded

    def _refuse_unknown(self, body: dict[str, Any]) -> None:
        if not body.keys() <= self.keys.keys():
            raise Unknown("field", min(map(str, body.keys() - self.keys.keys())), self.keys)


class Dataclass(Record):
    def __init__(self, annotation: Any, resolve: Resolve) -> None:
        super().__init__(annotation, resolve)
        self._declared = dataclasses.fields(self.cls)
        compares_all = all(field.compare for field in self._declared)
        self.needs_python = self.needs_python or not (
            compares_all and is_generated(self.cls.__eq__)
        )

    def _field_types(self) -> dict[str, Any]:
        hints = field_types(self.annotation, {field.name for field in self._declared})
        return {field.name: hints[field.name] for field in self._declared}

    def _build(self, given: dict[str, Any]) -> Any:
        # As in msgspec, `__init__` is passed by, since it does not take every field.
        instance = self.cls.__new__(self.cls)
        for name, value in given.items():
            object.__setattr__(instance, name, value)
        if hasattr(instance, "__post_init__"):
            instance.__post_init__()
        return instance

    @cached_property
    def _defaults(self) -> Mapping[str, Callable[[], object]]:
        return {field.name: make for field in self._declared if (make := default_of(field))}


class NamedTuple(Record):
    kind = list
    needs_python = True  # it equals any tuple with the same items

    def write(self, value: Any) -> object:
        written = super().write(value)
        return list(written.values()) if type(written) is dict and written is not value else value

    def screen(self, stored: Any) -> Any:
        screened = super().screen(stored)
        return list(screened.values()) if type(screened) is dict else screened

    def _field_types(self) -> dict[str, Any]:
        hints = field_types(self.annotation, self.cls._fields)
        return {name: hints.get(name, Any) for name in self.cls._fields}

    def _build(self, given: dict[str, Any]) -> Any:
        return self.cls(**given)

    @property
    def _required(self) -> Collection[str]:
        return [name for name in self.fields if name not in self.cls._field_defaults]

    def _body(self, stored: Any) -> Any:
        if type(items := super()._body(stored)) is not list:
            return items
        names = [*self.fields, *map(str, range(len(self.fields), len(items)))]
        return dict(zip(names, items, strict=False))


class TypedDict(Record):
    has_class = False

    def write(self, value: Any) -> object:
        if not isinstance(value, dict):
            return value
        fields = self.fields
        return {
            k: at(k, fields[k].write, part) if k in fields else part for k, part in value.items()
        }

    def _field_types(self) -> dict[str, Any]:
        # A typed dict copies its bases' annotations, so their type variables are its own too.
        given = {v: t for own in type_arguments(self.annotation).values() for v, t in own.items()}
        return {name: substitute(t, given) for name, t in typing.get_type_hints(self.cls).items()}

    @property
    def _required(self) -> Collection[str]:
        # `__required_keys__` cannot see into annotations that are strings.
        hints = typing.get_type_hints(self.cls, include_extras=True)
        said = {name: typing.get_origin(hint) for name, hint in hints.items()}
        usual = {
            name for name in self.cls.__required_keys__ if said[name] is not typing.NotRequired
        }
        return usual | {name for name in said if said[name] is typing.Required}


def default_of(field: dataclasses.Field[Any]) -> Callable[[], object] | None:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory
    return None if field.default is dataclasses.MISSING else lambda: field.default


def is_generated(method: object) -> bool:
    """Return whether `dataclass` wrote this method."""
    return getattr(getattr(method, "__code__", None), "co_filename", "") == "<string>"
