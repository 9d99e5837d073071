"""What a dispatch call asks for, before any app has looked at it."""

from typing import Any

from msgspec import Struct

from queuety_async import values
from queuety_async.errors import InvalidJob
from queuety_async.jobs.definition import ClassDefinition, Definition, define_class
from queuety_async.jobs.options import Asked
from queuety_async.jobs.payloads import dump_dict
from queuety_async.jobs.registry import Registry


class Order(Struct):
    handler: str
    payload: bytes
    fingerprint: int
    definition: Definition | None  # None if this process lacks the code
    instance: Any = None
    queue: str | None = None
    priority: int | None = None
    asked: Asked | None = None
    delay: float | None = None
    at: float | None = None
    meta: dict[str, str] | None = None
    unique: str | None = None  # until when
    follows: bool = False  # it waits for the order before it

    def asking(self) -> Asked:
        if self.asked is None:
            self.asked = Asked()
        return self.asked


def order_for(job: Any) -> Order:
    definition = define_class(type(job))
    payload, fingerprint = definition.dump(job)
    return Order(definition.name, payload, fingerprint, definition, job)


def order_by_name(registry: Registry, name: object, payload: object) -> Order:
    definition = registry.find(name) if isinstance(name, str) else None
    payload = {} if payload is None else payload
    if isinstance(definition, ClassDefinition):
        return order_for(definition.from_dict(payload))
    handler = definition.name if definition else values.name("a handler's name", name)
    encoded, fingerprint = dump_dict(handler, payload)
    return Order(handler, encoded, fingerprint, definition)


def order_of(registry: Registry, job: object, payload: object) -> Order:
    """From either spelling: a `Job`, or a handler's name and a payload."""
    if isinstance(job, str):
        return order_by_name(registry, job, payload)
    if isinstance(job, type):
        raise InvalidJob(f"pass an instance, as in {job.__name__}(...), not the class")
    if payload is not None:
        raise InvalidJob("a Job's fields are its payload, so it takes no other")
    return order_for(job)
