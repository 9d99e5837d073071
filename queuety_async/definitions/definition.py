"""One view of both styles of job, for producers and workers."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Protocol

from msgspec.structs import replace

from queuety_async import codec, values
from queuety_async.definitions import attributes
from queuety_async.definitions.calling import (
    ThreadOwner,
    check_takes,
    in_thread,
    is_async,
    is_default,
    overrides,
)
from queuety_async.definitions.catalog import JOB_CLASSES
from queuety_async.definitions.layers import Layer, checked_middleware
from queuety_async.definitions.naming import handler_name
from queuety_async.definitions.options import LIMIT_SETTINGS, THREAD, Options, from_config
from queuety_async.definitions.payloads import Fields, dump_dict
from queuety_async.definitions.policy import Tries
from queuety_async.definitions.results import Results, class_result, function_result
from queuety_async.errors import InvalidJob


class Invocation(ThreadOwner, Protocol):
    """The part of a running job that calling its handler needs."""

    instance: Any

    @property
    def payload(self) -> dict[str, Any]: ...


class Definition(ABC):
    """The code behind a handler's name."""

    name: str
    source: Any  # the class, function or object that it was made from
    results: Results
    fixed: Options  # the settings that are the same for all its jobs
    tries: Tries | None  # None if a property decides
    varies = False  # its settings or middleware depend on the job
    limits_vary = False
    threaded = False
    has_failed_hook = False
    is_workflow = False

    @abstractmethod
    def load(self, payload: str | bytes) -> Any:
        """The object whose `handle` runs this payload, or None for a function."""

    @abstractmethod
    def handle(self, job: Invocation) -> Awaitable[Any]: ...

    @abstractmethod
    def bound(self, job: Invocation) -> Callable[[], Any]:
        """Return the call that `handle` makes, for a caller that has a thread to itself."""

    @abstractmethod
    def failed_hook(self, payload: str) -> Callable[[BaseException], object]: ...

    @cached_property
    def is_indirect(self) -> bool:
        """Whether a worker does more to run it than call `handle`."""
        return self.is_workflow or self.fixed.executor is not None

    @property
    def pool(self) -> str | None:
        """The kind of pool that its jobs each take a place in."""
        return self.fixed.executor or (THREAD if self.threaded else None)

    def declared(self, instance: Any) -> tuple[Options, Tries]:
        assert self.tries is not None
        return self.fixed, self.tries

    def middleware(self, instance: Any) -> Sequence[Layer]:
        return ()


class ClassDefinition(Definition):
    def __init__(self, cls: type[Any]) -> None:
        self.cls = self.source = cls
        self.results = Results(partial(class_result, cls))
        self._name, self._named_at = "", -1
        self.fixed = attributes.fixed_settings(cls)
        self._computed = attributes.computed_settings(cls)
        declared = {name for name in attributes.SETTINGS if getattr(cls, name) is not None}
        if "concurrency_limit" in declared and "concurrency_group" not in declared:
            self.fixed.concurrency_group = handler_name(cls)
        self._has_middleware = overrides(cls, "middleware")
        self.tries = None if "tries" in self._computed else Tries(self.fixed.max_attempts, True)
        self.varies = bool(self._computed) or self._has_middleware
        self.limits_vary = self._has_middleware or bool({*self._computed} & {*LIMIT_SETTINGS})
        self.threaded = not is_async(cls.handle)
        self.has_failed_hook = overrides(cls, "failed")
        self.is_workflow = attributes.is_workflow(cls)

    @property
    def name(self) -> str:  # type: ignore[override]
        # A class that is defined later can make this one's name ambiguous.
        if self._named_at != (version := JOB_CLASSES.version):
            self._name, self._named_at = JOB_CLASSES.name_of(self.cls), version
        return self._name

    @cached_property
    def fields(self) -> Fields:
        return Fields(self.cls)

    def dump(self, instance: Any) -> tuple[bytes, int]:
        state = getattr(instance, "__dict__", ())
        if not _SETTINGS.isdisjoint(state) and (stray := _SETTINGS & {*state} - {*self._computed}):
            raise InvalidJob(
                f"{self.cls.__name__}.{min(stray)} is set on the instance, where no worker would "
                "see it: make it a class attribute or a property"
            )
        return self.fields.dump(self.name, instance)

    def load(self, payload: str | bytes) -> Any:
        return self.fields.load(payload)

    def from_dict(self, payload: object) -> Any:
        """An instance from a payload that is being dispatched by name."""
        encoded, _ = dump_dict(self.name, payload)
        return self.load(encoded)

    def handle(self, job: Invocation) -> Awaitable[Any]:
        handle: Callable[[], Awaitable[Any]] = job.instance.handle
        return in_thread(job, handle) if self.threaded else handle()

    def bound(self, job: Invocation) -> Callable[[], Any]:
        return partial(job.instance.handle)

    def failed_hook(self, payload: str) -> Callable[[BaseException], object]:
        hook: Callable[[BaseException], object] = self.load(payload).failed
        return hook

    def declared(self, instance: Any) -> tuple[Options, Tries]:
        options = self.fixed
        if self._computed:
            options = replace(options, **attributes.read_settings(instance, self._computed))
        return options, self.tries or Tries(options.max_attempts, True)

    def middleware(self, instance: Any) -> Sequence[Layer]:
        if not self._has_middleware:
            return ()
        return checked_middleware(f"{self.cls.__name__}.middleware()", instance.middleware())


class HandlerDefinition(Definition):
    """A `Handler` class, of which each job gets an instance; one instance; or a function."""

    def __init__(self, name: str, handler: Any, config: Mapping[str, object]) -> None:
        self.name = name
        self.source = handler
        sample = self._instance()
        self._function = getattr(sample, "handle", sample)
        if not callable(self._function) or is_default(self._function):
            raise InvalidJob(
                f"the handler {name!r} must be a function, or have a `handle` method; "
                f"it is {values.brief(handler)}"
            )
        check_takes(f"the handler {name!r}", self._function, "payload")
        self._is_function = self._function is sample
        owner = None if inspect.isroutine(sample) else type(sample)
        self.results = Results(partial(function_result, self._function, owner))
        own = sample.config() if hasattr(sample, "config") and not self._is_function else {}
        from_config(name, own)
        self.fixed = from_config(name, {**own, **config})
        if self.fixed.concurrency_limit and not self.fixed.concurrency_group:
            self.fixed.concurrency_group = name
        self.tries = Tries(self.fixed.max_attempts, False)
        self.threaded = not is_async(self._function)
        self.has_failed_hook = not self._is_function and overrides(type(sample), "failed")
        if self.has_failed_hook:
            check_takes(f"`failed` of {name!r}", sample.failed, "payload", "exception")
        self.varies = not self._is_function and overrides(type(sample), "middleware")
        self.limits_vary = self.varies

    def load(self, payload: str | bytes) -> Any:
        return None if self._is_function else self._instance()

    def handle(self, job: Invocation) -> Awaitable[Any]:
        handle: Callable[[Any], Awaitable[Any]] = (
            self._function if self._is_function else job.instance.handle
        )
        return in_thread(job, handle, job.payload) if self.threaded else handle(job.payload)

    def bound(self, job: Invocation) -> Callable[[], Any]:
        return partial(self._function if self._is_function else job.instance.handle, job.payload)

    def failed_hook(self, payload: str) -> Callable[[BaseException], object]:
        return partial(self._instance().failed, codec.decode(payload))

    def middleware(self, instance: Any) -> Sequence[Layer]:
        if not self.varies:
            return ()
        return checked_middleware(f"the middleware of {self.name!r}", instance.middleware())

    def _instance(self) -> Any:
        try:
            return self.source() if isinstance(self.source, type) else self.source
        except TypeError as error:
            raise InvalidJob(
                f"the handler {self.name!r} cannot be made without arguments, so register an "
                f"instance of it: {error}"
            ) from error


_SETTINGS = frozenset(attributes.SETTINGS)


_classes: dict[type, ClassDefinition] = {}


def define_class(cls: type[Any]) -> ClassDefinition:
    if (definition := _classes.get(cls)) is None:
        if not hasattr(cls, "handler_aliases"):
            raise InvalidJob(f"a {cls.__name__} is not a job: pass a Job or a handler's name")
        if is_default(cls.handle):
            raise InvalidJob(f"{cls.__name__} has no `handle` method")
        definition = _classes[cls] = ClassDefinition(cls)
    return definition


def forget_classes() -> None:
    """Read classes' settings afresh: an application may set them as it starts."""
    _classes.clear()
