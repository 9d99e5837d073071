"""Middleware as the engine sees it. Users subclass `Middleware`, which has the exact types."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cache
from typing import Any

from queuety_async import values
from queuety_async.definitions.calling import overrides
from queuety_async.definitions.outcome import Outcome
from queuety_async.errors import InvalidJob
from queuety_async.limits.demands import Demand


class Layer(ABC):
    attempt_timeout: float | None = None

    @abstractmethod
    async def handle(self, job: Any, call_next: Any) -> object: ...

    @abstractmethod
    def finished(self, job: Any, outcome: Outcome) -> object: ...

    @abstractmethod
    def dispatching(self, pending: Any) -> object: ...

    @abstractmethod
    def demands(self, handler: str) -> Iterable[Demand]: ...


def checked_middleware(what: str, layers: object) -> tuple[Layer, ...]:
    if not isinstance(layers, list | tuple):
        raise InvalidJob(f"{what} must be a list of Middleware, not {values.brief(layers)}")
    for layer in layers:
        if not isinstance(layer, Layer):
            raise InvalidJob(f"{what} must hold instances of Middleware, not {values.brief(layer)}")
        _check_methods(type(layer))
    return tuple(layers)


@cache
def _check_methods(cls: type[Layer]) -> None:
    if not inspect.iscoroutinefunction(cls.handle):
        raise InvalidJob(f"{cls.__name__}.handle must be an `async def`")
    if inspect.iscoroutinefunction(cls.dispatching):
        raise InvalidJob(f"{cls.__name__}.dispatching must be a plain `def`")


@cache
def defines(cls: type, method: str) -> bool:
    return overrides(cls, method)
