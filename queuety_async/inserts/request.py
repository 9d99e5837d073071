"""What a dispatch call asks for, before any app has looked at it."""

from typing import Any

from msgspec import Struct

from queuety_async import values
from queuety_async.definitions.definition import ClassDefinition, Definition, define_class
from queuety_async.definitions.options import KeyRule, StoredOptions
from queuety_async.definitions.payloads import dump_dict
from queuety_async.definitions.registry import Registry
from queuety_async.errors import InvalidJob


class JobRequest(Struct):
    handler: str
    payload: bytes
    fingerprint: int
    definition: Definition | None  # None if this process lacks the code
    instance: Any = None
    queue: str | None = None
    priority: int | None = None
    asked: StoredOptions | None = None
    delay: float | None = None
    at: float | None = None
    meta: dict[str, str] | None = None
    has_flow_control: bool = False  # one of the next five is set
    rule: KeyRule | None = None
    key: str | None = None  # of a rule that merges
    fair_key: str | None = None
    order_key: str | None = None
    expires_after: float | None = None
    follows: bool = False  # it waits for the request before it
    watched: bool = False  # its end will be waited for
    follows_watched: bool = False

    def stored_options(self) -> StoredOptions:
        if self.asked is None:
            self.asked = StoredOptions()
        return self.asked


def request_for(job: Any) -> JobRequest:
    definition = define_class(type(job))
    payload, fingerprint = definition.dump(job)
    return JobRequest(definition.name, payload, fingerprint, definition, job)


def request_by_name(registry: Registry, name: object, payload: object) -> JobRequest:
    definition = registry.find(name) if isinstance(name, str) else None
    payload = {} if payload is None else payload
    if isinstance(definition, ClassDefinition):
        return request_for(definition.from_dict(payload))
    handler = definition.name if definition else values.name("a handler's name", name)
    encoded, fingerprint = dump_dict(handler, payload)
    return JobRequest(handler, encoded, fingerprint, definition)


def request_of(registry: Registry, job: object, payload: object) -> JobRequest:
    """From either spelling: a `Job`, or a handler's name and a payload."""
    if isinstance(job, str):
        return request_by_name(registry, job, payload)
    if isinstance(job, type):
        raise InvalidJob(f"pass an instance, as in {job.__name__}(...), not the class")
    if payload is not None:
        raise InvalidJob("a Job's fields are its payload, so it takes no other")
    return request_for(job)
