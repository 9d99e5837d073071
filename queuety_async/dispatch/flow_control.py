"""The options that decide where a job waits, and the combinations of them that have no meaning."""

from typing import Any

from msgspec.structs import replace

from queuety_async import codec
from queuety_async.definitions.definition import ClassDefinition
from queuety_async.definitions.options import COLLECT, KeyRule, Options, read_options
from queuety_async.errors import InvalidJob
from queuety_async.inserts.request import JobRequest
from queuety_async.runtime.context import JobContext


def complete(
    request: JobRequest, declared: Options, parent: JobContext | None, max_bytes: int
) -> None:
    """Add to a request what its class declares, and check what it then says."""
    request.fair_key = request.fair_key or declared.fair_key
    request.order_key = request.order_key or declared.order_key
    request.expires_after = request.expires_after or declared.expires_after
    _complete_order(request, declared, parent)
    if request.expires_after is not None:
        _check_expiry(request, request.expires_after)
    if request.rule is not None and request.rule.merges:
        _complete_merge(request, request.rule, max_bytes)


def _complete_order(request: JobRequest, declared: Options, parent: JobContext | None) -> None:
    """A workflow has the turn of its order key until it ends, so none of its steps can."""
    held = read_options(parent.row.options).held_keys if parent and parent.in_workflow else ()
    if request.order_key in held:
        raise InvalidJob(
            f"its workflow has the order key {request.order_key!r} too, so each would wait for "
            "the other"
        )
    if request.order_key is not None:
        request.watched, held = True, (*held, request.order_key)
        if declared.on_burial and not request.stored_options().on_burial:
            request.stored_options().on_burial = declared.on_burial
    if held and (request.definition is None or request.definition.is_workflow):
        request.stored_options().held_keys = held


def _check_expiry(request: JobRequest, expires_after: float) -> None:
    if request.rule is not None and request.rule.kind == COLLECT:
        raise InvalidJob("a collected job cannot expire, as newer items would be lost with older")
    if (wait := request.rule.wait if request.rule else request.delay or 0) >= expires_after:
        raise InvalidJob(
            f"it would expire after {expires_after:g} s, within its wait of {wait:g} s"
        )


def _complete_merge(request: JobRequest, rule: KeyRule, max_bytes: int) -> None:
    """Dispatches are merged only if nothing else that they say would be lost."""
    asked = request.stored_options()
    if request.delay or request.at is not None or asked.after:
        raise InvalidJob(
            f"{rule.kind}() decides when the job runs, so it takes no delay(), at() or after()"
        )
    alike: list[object] = [rule.kind, request.key, request.order_key]
    if rule.kind == COLLECT:
        if asked.rate_limit is not None and asked.rate_limit.units != 1:
            raise InvalidJob(
                "the units of one dispatch cannot stand for a collected job: work them out from "
                f"its {rule.field!r}, in a rate_limit property or in middleware()"
            )
        alike += rule.field, rule.size, _other_fields(request, rule.field)
        rule = replace(rule, max_bytes=max_bytes)
    request.fingerprint = codec.fingerprint(request.handler, alike)
    if rule.kind != COLLECT and request.order_key is None and not asked.workflow:
        rule = replace(rule, fingerprint=request.fingerprint)
    request.rule = asked.merge = rule
    request.delay = rule.wait


def _other_fields(request: JobRequest, field: str) -> dict[str, Any]:
    fields: dict[str, Any] = codec.decode(request.payload)
    items = fields.pop(field, None)
    if isinstance(request.definition, ClassDefinition) and items is not None:
        items = getattr(request.instance, field)
    if not isinstance(items, list):
        found = "has no such field" if items is None else f"has a {type(items).__name__} there"
        raise InvalidJob(f"collect() needs a list in {field!r}, but the payload {found}")
    return fields
