"""The code that one app can run, by name."""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from queuety_async import values
from queuety_async.definitions.catalog import JOB_CLASSES
from queuety_async.definitions.definition import Definition, HandlerDefinition, define_class
from queuety_async.definitions.naming import dotted_name
from queuety_async.definitions.results import UNTYPED, Results
from queuety_async.errors import ConfigurationError, InvalidJob


class Registry:
    def __init__(self) -> None:
        self._handlers: dict[str, HandlerDefinition] = {}

    @property
    def version(self) -> int:
        """Grows whenever there is more code to run."""
        return len(self._handlers) + JOB_CLASSES.version

    def register(self, name: str, handler: Any, config: Mapping[str, object]) -> None:
        name = check_handler_name(name)
        if hasattr(handler, "handler_aliases"):
            raise InvalidJob(
                f"a Job needs no registering: to call it {name!r}, set handler_name on its class"
            )
        taken = self._handlers.get(name)
        if name in JOB_CLASSES.classes() or (taken and not _same(taken.source, handler)):
            raise InvalidJob(f"the handler name {name!r} is already registered")
        self._handlers[name] = HandlerDefinition(name, handler, config)

    def find(self, name: str) -> Definition | None:
        if (handler := self._handlers.get(name)) is not None:
            return handler
        cls = JOB_CLASSES.find(name)
        return None if cls is None else define_class(cls)

    def results(self, name: str) -> Results:
        """Without the handler's code, a result is read as plain JSON."""
        return UNTYPED if (definition := self.find(name)) is None else definition.results

    def everything(self) -> dict[str, Definition]:
        for name in self._handlers.keys() & JOB_CLASSES.classes().keys():
            raise InvalidJob(f"{name!r} is the name of both a handler and a Job class")
        classes = {name: define_class(cls) for name, cls in JOB_CLASSES.classes().items()}
        return {**classes, **self._handlers}


def check_handler_name(name: object) -> str:
    if callable(name):
        raise InvalidJob('a handler needs a name, as in @app.handler("resize")')
    return values.name("a handler's name", name)


def discover(package: str) -> None:
    """Import a module and, if it is a package, every module below it."""
    try:
        module = importlib.import_module(package)
    except ModuleNotFoundError as error:
        if not f"{package}.".startswith(f"{error.name}."):
            raise
        raise ConfigurationError(f"there is no package {package!r} to discover") from None
    for child in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if child.name != "__main__":
            discover(f"{package}.{child.name}")


def _same(first: Any, second: Any) -> bool:
    """A module that is imported twice, once as `__main__`, registers its handlers twice."""
    if first == second:
        return True
    named = all("<" not in getattr(handler, "__qualname__", "<") for handler in (first, second))
    return named and dotted_name(first) == dotted_name(second)
