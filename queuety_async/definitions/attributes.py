"""A job class's settings: attributes for all its jobs, properties for each."""

import inspect
import re
from collections import ChainMap
from difflib import get_close_matches
from typing import Any

from queuety_async import values
from queuety_async.codec.annotations import signature, written_annotations
from queuety_async.definitions.calling import check_takes, is_async
from queuety_async.definitions.options import CHECKS, Options
from queuety_async.errors import InvalidJob

# Each attribute, and the option that it sets.
SETTINGS = {("tries" if option == "max_attempts" else option): option for option in CHECKS}
_RESERVED = {*SETTINGS, "handler_name", "handler_aliases", "max_cost_units"}
_METHODS = {"dispatch", "dispatch_if", "dispatch_unless", "failed", "handle", "middleware"}
_NEAR_MISSES = {
    "max_attempts": "tries",
    "max_retries": "tries",
    "max_tries": "tries",
    "retry_backoff": "backoff",
    "max_execution_time": "timeout",
    "max_concurrency": "concurrency_limit",
}
# These make sense as payload fields, but a class attribute of the name is meant as a setting.
_NEAR_MISS_ATTRIBUTES = {
    "attempts": "tries",
    "retries": "tries",
    "queue_name": "queue",
    "time_limit": "timeout",
    "timeout_seconds": "timeout",
    "concurrency": "concurrency_limit",
    "cost": "cost_units",
    "expires": "expires_after",
    "ordering_key": "order_key",
    "fairness_key": "fair_key",
}


def check_class(cls: type) -> None:
    """Refuse a class that would not do what it seems to say."""
    annotations = written_annotations(cls)
    fields = {
        name for name, kind in annotations.items() if not re.search(r"\bClassVar\b", str(kind))
    }
    if "__init__" in vars(cls):
        fields |= signature(vars(cls)["__init__"]).parameters.keys()
    for name in sorted(fields & (_RESERVED | _METHODS)):
        raise InvalidJob(
            f"{cls.__name__}.{name} is a payload field with a name that jobs reserve. For a "
            f"setting, write `{name} = ...` with no annotation, or with ClassVar; for a field, "
            "choose another name"
        )
    attributes = ChainMap(*(dict(vars(base)) for base in cls.__mro__))  # a mixin's count too
    inherited_fields = getattr(cls, "__dataclass_fields__", {}).keys() - vars(cls).keys()
    for name in sorted((fields | attributes.keys()) - inherited_fields - _RESERVED):
        meant = _NEAR_MISSES.get(name)
        if name not in fields and not name.startswith("_") and not _is_computed(attributes[name]):
            close = get_close_matches(name, _RESERVED, n=1, cutoff=0.9)
            meant = meant or _NEAR_MISS_ATTRIBUTES.get(name) or "".join(close)
        if meant:
            raise InvalidJob(
                f"{cls.__name__}.{name} is not a setting: write `{meant} = ...`, with no "
                "annotation, or else choose another name"
            )
    for name, parameters in {"handle": (), "failed": ("exception",), "middleware": ()}.items():
        if inspect.isfunction(method := inspect.getattr_static(cls, name)):
            check_takes(f"{cls.__name__}.{name}", method, "self", *parameters)
    # A worker reads every class in its process, so one that it cannot run must not come to exist.
    is_async(inspect.getattr_static(cls, "handle"))
    fixed_settings(cls)
    if attributes.get("executor") is not None:
        if _is_computed(attributes["executor"]):
            raise InvalidJob(f"{cls.__name__}.executor must be the same for all its jobs")
        if is_workflow(cls):
            raise InvalidJob(
                f"{cls.__name__} is a workflow, which cannot run in a child process: "
                "give the executor to the jobs that it runs"
            )
    budget = attributes.get("max_cost_units")
    if budget is not None and not is_workflow(cls):
        raise InvalidJob(f"{cls.__name__} has max_cost_units, so it must subclass Workflow")
    if budget is not None and not _is_computed(budget):
        values.count(f"{cls.__name__}.max_cost_units", budget)


def is_workflow(cls: type) -> bool:
    return hasattr(cls, "wait_for_signal") and hasattr(cls, "max_cost_units")


def fixed_settings(cls: type) -> Options:
    computed = computed_settings(cls)
    return Options(**read_settings(cls, [s for s in SETTINGS if s not in computed]))


def computed_settings(cls: type) -> list[str]:
    found = {setting: inspect.getattr_static(cls, setting, None) for setting in SETTINGS}
    for setting, value in found.items():
        if inspect.isfunction(value):
            raise InvalidJob(f"{cls.__name__}.{setting} is a method: add @property to it")
    return [setting for setting, value in found.items() if _is_computed(value)]


def read_settings(source: object, settings: list[str]) -> dict[str, Any]:
    owner = (source if isinstance(source, type) else type(source)).__name__
    return {
        SETTINGS[setting]: CHECKS[SETTINGS[setting]](f"{owner}.{setting}", value)
        for setting in settings
        if (value := getattr(source, setting)) is not None
    }


def _is_computed(attribute: object) -> bool:
    return callable(attribute) or inspect.isdatadescriptor(attribute) or hasattr(attribute, "func")
