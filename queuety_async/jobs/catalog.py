"""The job classes that this process has defined. A worker runs no class that is not here."""

import sys
from pathlib import Path
from threading import Lock
from typing import Any

from queuety_async import values
from queuety_async.errors import InvalidJob


def dotted_name(cls: type) -> str:
    module = cls.__module__
    if module in ("__main__", "__mp_main__"):
        main = sys.modules[module]
        if spec := getattr(main, "__spec__", None):
            module = spec.name
        elif file := getattr(main, "__file__", None):
            module = _importable_name(Path(file).absolute())
    return f"{module}.{cls.__qualname__}"


def _importable_name(script: Path) -> str:
    parts = [script.stem]
    for folder in script.parents:
        if not (folder / "__init__.py").exists():
            break
        parts.insert(0, folder.name)
    return ".".join(parts)


def handler_name(cls: type) -> str:
    """A subclass does not inherit its base's `handler_name`: the two would share their jobs."""
    return values.name("a handler's name", vars(cls).get("handler_name") or dotted_name(cls))


class Catalog:
    def __init__(self) -> None:
        self.version = 0
        self._classes: dict[str, type[Any]] = {}
        # Named only when first needed: `dataclass(slots=True)` sets a class's name after making it.
        self._unnamed: list[type[Any]] = []
        self._chosen_names: dict[str, tuple[str, str]] = {}
        self._naming = Lock()

    def add(self, cls: type[Any]) -> None:
        aliases = vars(cls).get("handler_aliases", ())
        if isinstance(aliases, str):
            raise InvalidJob(f"{cls.__name__}.handler_aliases must be a list of names")
        origin = (dotted_name(cls).removesuffix(cls.__qualname__), cls.__name__)
        chosen = vars(cls).get("handler_name")
        for name in [*aliases] if chosen is None else [chosen, *aliases]:
            values.name(f"a handler name of {cls.__name__}", name)
            if (owner := self._chosen_names.setdefault(name, origin)) != origin:
                raise InvalidJob(f"the handler name {name!r} already belongs to {''.join(owner)}")
        self._unnamed.append(cls)
        self.version += 1

    def classes(self) -> dict[str, type[Any]]:
        with self._naming:
            while self._unnamed:
                cls = self._unnamed.pop(0)
                names = (handler_name(cls), *vars(cls).get("handler_aliases", ()))
                self._classes = self._classes | dict.fromkeys(names, cls)
        return self._classes


JOB_CLASSES = Catalog()
FAILURE_HANDLERS = Catalog()
