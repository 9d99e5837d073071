"""The job classes that this process has defined. A worker runs no class that is not here."""

import inspect
import sys
from threading import Lock
from types import CodeType, FrameType
from typing import Any, NamedTuple

from queuety_async import values
from queuety_async.definitions import naming
from queuety_async.errors import InvalidJob

_CLASS_MACHINERY = ("abc", "dataclasses", "types", "typing")


class _Entry(NamedTuple):
    cls: type[Any]
    code: CodeType  # with `line`, the statement that made it
    line: int
    variant: str
    suffix: str  # for the arguments of the factory that made it

    @property
    def name(self) -> str:
        return naming.handler_name(self.cls) + self.suffix

    def shares_statement_with(self, other: _Entry) -> bool:
        return self.code is other.code and self.line == other.line

    def redefines(self, other: _Entry) -> bool:
        """Return whether a module or a notebook's cell was run again, to replace `other`."""
        in_function = (self.code.co_flags | other.code.co_flags) & inspect.CO_OPTIMIZED
        return not in_function and not self.shares_statement_with(other)


class Catalog:
    """A later class takes the name of an earlier one, unless one statement made them both, as in a
    factory or a loop. Each of those is then named for the values that it was made from.
    """

    def __init__(self) -> None:
        self.version = 0
        self._classes: dict[str, type[Any]] = {}
        self._entries: dict[type, _Entry] = {}
        self._families: dict[str, dict[str, _Entry]] = {}  # by name, then by variant
        self._modules: naming.Modules = {}
        # Named only when first needed: `dataclass(slots=True)` sets a class's name after making it.
        self._unnamed: list[_Entry] = []
        self._chosen_names: dict[str, tuple[str, str]] = {}
        self._naming = Lock()
        self._every_name: tuple[object, list[str]] = (None, [])

    def add(self, cls: type[Any]) -> None:
        aliases = vars(cls).get("handler_aliases", ())
        if isinstance(aliases, str):
            raise InvalidJob(f"{cls.__name__}.handler_aliases must be a list of names")
        origin = (naming.dotted_name(cls).removesuffix(cls.__qualname__), cls.__name__)
        chosen = vars(cls).get("handler_name")
        for name in [*aliases] if chosen is None else [chosen, *aliases]:
            values.name(f"a handler name of {cls.__name__}", name)
            owner = self._chosen_names.setdefault(name, origin)
            if owner != origin and not (
                owner[1] == origin[1] and naming.is_known_as(cls, owner[0])
            ):
                raise InvalidJob(f"the handler name {name!r} already belongs to {''.join(owner)}")
        frame = _defining_frame()
        marks = ("", "") if chosen else (naming.variant(cls), naming.factory_suffix(cls, frame))
        entry = _Entry(cls, frame.f_code, frame.f_lineno, *marks)
        fields = vars(cls).get("__dataclass_fields__")
        for original in reversed(self._entries.values()) if fields is not None else ():
            if vars(original.cls).get("__dataclass_fields__") is fields:
                entry = original._replace(cls=cls)  # `dataclass(slots=True)` makes it a second time
                break
        self._entries[cls] = entry
        self._unnamed.append(entry)
        self.version += 1

    def classes(self) -> dict[str, type[Any]]:
        if self._unnamed:
            with self._naming:
                classes = dict(self._classes)
                for entry in (named := self._unnamed[:]):
                    self._name(entry, classes)
                self._classes = classes
                del self._unnamed[: len(named)]
        return self._classes

    def modules(self) -> naming.Modules:
        """Return the other names of these classes' modules."""
        self.classes()
        return self._modules

    def every_name(self) -> list[str]:
        """Return every name for which `find` gives a class."""
        classes = self.classes()
        if self._every_name[0] is not classes:
            spellings = naming.spellings(classes, self._modules)
            self._every_name = classes, [*classes, *filter(self.find, spellings)]
        return self._every_name[1]

    def find(self, name: str) -> type[Any] | None:
        classes = self.classes()
        return classes.get(name) or classes.get(naming.resolve(name, classes, self._modules) or "")

    def name_of(self, cls: type) -> str:
        """Return the name under which a worker runs this class, and no other."""
        self.classes()
        entry = self._entries.get(cls)
        name = naming.handler_name(cls) if entry is None else entry.name
        if entry is None or (family := self._families.get(name)) is None:
            return name
        holder = family.get(entry.variant) or next(iter(family.values()))
        if holder is not entry and not (len(family) == 1 and holder.redefines(entry)):
            raise InvalidJob(
                f"a later class has taken the name {name!r}, so a worker would run that one "
                "instead: give each of them a handler_name of its own"
            )
        return name if len(family) == 1 else f"{name}#{entry.variant}"

    def _name(self, entry: _Entry, classes: dict[str, type[Any]]) -> None:
        cls, name = entry.cls, entry.name
        earlier = self._families.get(name, {})
        family = {v: other for v, other in earlier.items() if other.shares_statement_with(entry)}
        family = self._families[name] = family | {entry.variant: entry}
        for old in (name, *(f"{name}#{variant}" for variant in earlier)):
            classes.pop(old, None)
        if len(family) == 1:
            classes[name] = cls
        else:
            classes.update((f"{name}#{variant}", other.cls) for variant, other in family.items())
        classes.update(dict.fromkeys(vars(cls).get("handler_aliases", ()), cls))
        self._modules = self._modules | naming.other_names(cls.__module__)


def _defining_frame() -> FrameType:
    frame = sys._getframe(2)
    while frame.f_back is not None and (
        frame.f_code.co_name in ("__init_subclass__", "__new__")
        or frame.f_globals.get("__name__") in _CLASS_MACHINERY
    ):
        frame = frame.f_back
    return frame


JOB_CLASSES = Catalog()
FAILURE_HANDLERS = Catalog()
