"""A job on its way: options are set on it, and awaiting it stores it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from datetime import datetime
from functools import wraps
from typing import Any, Concatenate, Literal, Self, cast
from uuid import UUID

from queuety_async import codec, values
from queuety_async.definitions import options
from queuety_async.definitions.options import (
    COLLECT,
    DEBOUNCE,
    DEFAULT_QUEUE,
    PURGED,
    KeyRule,
    Priority,
)
from queuety_async.dispatch.sending import Dispatch, send
from queuety_async.errors import InvalidJob, InvalidState
from queuety_async.inserts.request import JobRequest
from queuety_async.runtime import Runtime
from queuety_async.runtime.context import CURRENT_JOB, current_runtime
from queuety_async.runtime.deferred import Deferred
from queuety_async.values import Duration, Key

MAX_META_VALUE = 4096
MAX_JOB_ID = 2**63 - 1

_UNTIL = ("finished", "started", PURGED)


def option[Builder: Deferred[Any], **P](
    setter: Callable[Concatenate[Builder, P], Builder],
) -> Callable[Concatenate[Builder, P], Builder]:
    @wraps(setter)
    def checked(self: Builder, /, *args: P.args, **kwargs: P.kwargs) -> Builder:
        if self._begun:
            raise InvalidState(f"{setter.__name__}() comes too late: {self!r} was already awaited")
        # A refusal says enough, without a warning that the job was never awaited.
        was_used, self._used = self._used, True
        setter(self, *args, **kwargs)
        self._used = was_used
        return self

    return checked


def checked_meta(labels: Mapping[Any, Key]) -> dict[str, str]:
    checked = {}
    for key, given in labels.items():
        value = given if isinstance(given, str) else values.key(f"meta {key!r}", given)
        if values.printable(value, MAX_META_VALUE) != value:
            raise InvalidJob(
                f"meta {key!r} must be a printable string of at most {MAX_META_VALUE} characters, "
                f"not {values.brief(value)}"
            )
        checked[values.key("a meta key", key)] = value
    return checked


class PendingJob[Id = int, Of = Any](Dispatch[Id]):
    """A job that is not stored yet. Chain options onto it, then await it for its id.

    `Of` is the job's class, from which type checkers learn what a workflow's `run` gives.
    """

    _is_single = True
    _skipped = False

    def __init__(self, request: JobRequest | None, runtime: Runtime | None = None) -> None:
        self.runtime = runtime
        if request is None:
            self._skipped = True
            request = JobRequest("nothing", b"{}", 0, None)
        self._request = request
        if (job := CURRENT_JOB.get()) is not None and job.in_workflow:
            self._used = True  # a suspension drops those that are still to be run

    def __repr__(self) -> str:
        return f"the dispatch of {self.handler!r}"

    @property
    def handler(self) -> str:
        """The handler's name."""
        return self._request.handler

    @property
    def queue(self) -> str:
        """The queue that it will go to, as things stand."""
        request = self._request
        declared = request.definition and request.definition.declared(request.instance)[0].queue
        return request.queue or declared or DEFAULT_QUEUE

    @option
    def on_queue(self, name: str) -> Self:
        """Send it to this queue."""
        self._request.queue = values.queue_name("queue", name)
        return self

    @option
    def with_priority(self, priority: Priority | int | str) -> Self:
        """Start it before the queue's jobs of lower priority."""
        self._request.priority = Priority.of(priority).value
        return self

    @option
    def delay(self, duration: Duration) -> Self:
        """Start it no sooner than this long from now."""
        self._request.delay, self._request.at = values.seconds("delay", duration), None
        return self

    @option
    def at(self, instant: datetime) -> Self:
        """Start it no sooner than this aware datetime."""
        self._request.delay, self._request.at = None, values.timestamp("at()", instant)
        return self

    @option
    def max_attempts(self, count: int) -> Self:
        """Run it this many times at most, the first included. A class's `tries` wins over it."""
        self._request.stored_options().max_attempts = values.count("max_attempts", count)
        return self

    @option
    def timeout(self, duration: Duration) -> Self:
        """End each attempt after this long."""
        self._request.stored_options().timeout = values.positive_seconds("timeout", duration)
        return self

    @option
    def with_meta(self, /, **labels: Key) -> Self:
        """Label it, and every job that is dispatched from it."""
        self._request.meta = (self._request.meta or {}) | checked_meta(labels)
        return self

    @option
    def unique(
        self, key: Key | None = None, until: Literal["finished", "started", "purged"] = "finished"
    ) -> Self:
        """Return the id of an unfinished job with this handler and payload, or `key`, if any.

        With `until="started"`, a running job does not count. With "purged", a finished one does.
        """
        if until not in _UNTIL:
            raise InvalidJob(
                f"until must be 'finished', 'started' or 'purged', not {values.brief(until)}"
            )
        self._set_rule(KeyRule(until))
        if key is not None:
            self._request.fingerprint = codec.fingerprint(self.handler, _key("unique", key))
        return self

    @option
    def debounce(self, key: Key, wait: Duration, max_wait: Duration | None = None) -> Self:
        """Run it once, with the latest payload, when `key` has had no dispatch for `wait`."""
        quiet = values.seconds("the wait of debounce", wait)
        longest = None if max_wait is None else values.seconds("max_wait", max_wait)
        if longest is not None and longest < quiet:
            raise InvalidJob(f"max_wait must be at least the wait, {quiet:g} s, not {longest:g} s")
        self._set_rule(KeyRule(DEBOUNCE, quiet, longest))
        self._request.key = _key(DEBOUNCE, key)
        return self

    @option
    def collect(self, key: Key, field: str, size: int, wait: Duration) -> Self:
        """Add its list `field` to that of a waiting job, which runs at `size` items or `wait`."""
        rule = KeyRule(
            COLLECT,
            values.seconds("the wait of collect", wait),
            field=values.name("the field of collect", field),
            size=values.count("the size of collect", size),
        )
        self._set_rule(rule)
        self._request.key = _key(COLLECT, key)
        return self

    @option
    def fair(self, key: Key) -> Self:
        """Have it take turns with the jobs of other keys, in its queue and at its limits."""
        self._flow().fair_key = values.key("a fair key", key)
        return self

    @option
    def ordered(self, key: Key, on_burial: Literal["block", "skip"] = "block") -> Self:
        """Start it only when every job that was dispatched earlier with this key has ended."""
        self._flow().order_key = values.key("an order key", key)
        self._request.stored_options().on_burial = options.on_burial("on_burial", on_burial)
        return self

    @option
    def expires(self, duration: Duration) -> Self:
        """Start no attempt later than this after the dispatch, and cancel the job then."""
        self._flow().expires_after = values.positive_seconds("expires", duration)
        return self

    @option
    def after(self, job_id: int, *job_ids: int) -> Self:
        """Start it only when all these jobs are completed."""
        for parent in (job_id, *job_ids):
            if isinstance(parent, bool) or not isinstance(parent, int) or abs(parent) > MAX_JOB_ID:
                raise InvalidJob(f"after() takes job ids, not {values.brief(parent)}")
        asked = self._request.stored_options()
        asked.after = tuple(dict.fromkeys((*asked.after, job_id, *job_ids)))
        return self

    @option
    def rate_limit(
        self, max: int, window: Duration, key: Key | None = None, units: int = 1
    ) -> Self:
        """Take `units` at each start, of `max` in any `window` for this handler or for `key`."""
        self._request.stored_options().rate_limit = options.rate_limit(
            "rate_limit", (max, window, key, units)
        )
        return self

    @option
    def concurrency_group(self, name: Key, limit: int | None = None) -> Self:
        """Run at most `limit` jobs of this group at once, across all workers."""
        asked = self._request.stored_options()
        asked.concurrency_group = values.key("concurrency_group", name)
        if limit is not None:
            asked.concurrency_limit = values.count("the limit of concurrency_group", limit)
        return self

    @option
    def cost_units(self, units: int) -> Self:
        """Count it as this much against the budgets of its queue, group, worker and workflow."""
        self._request.stored_options().cost_units = values.units("cost_units", units)
        return self

    @option
    def using(self, connection: object) -> Self:
        """Store it in this connection's or session's transaction, which the caller commits."""
        self.connection = checked_connection(connection)
        return self

    def id(self) -> Deferred[Id]:
        """The same as awaiting the job itself."""
        return self

    def blocking(self) -> Id:
        """In place of `await`, for sync code: in a thread of an async app, or in `with app:`."""
        if self._skipped:
            self._used = True
            return cast(Id, None)
        return super().blocking()

    def _set_rule(self, rule: KeyRule) -> None:
        if (earlier := self._request.rule) and earlier.option != rule.option:
            raise InvalidJob(
                f"{earlier.option}() and {rule.option}() cannot be combined: each says what "
                "becomes of a second dispatch of the key"
            )
        self._flow().rule = rule

    def _flow(self) -> JobRequest:
        self._request.has_flow_control = True
        return self._request

    def _hand_over(self) -> JobRequest:
        """Return the job to a batch, a chain or a workflow, which will store it."""
        if self._begun:
            raise InvalidJob(f"{self!r} was already awaited, or is already in a batch")
        self._used = self._begun = True
        self._answer = InvalidState(
            f"{self!r} is part of a batch, chain or workflow: await that, or make another"
        )
        return self._request

    async def _perform(self) -> Id:
        if self._skipped:
            return cast(Id, None)
        runtime = self.runtime or current_runtime()
        if not runtime.dispatch_hooks:
            ids = await send(runtime, self._request, self.connection)
        else:
            with ExitStack() as hooks:
                ids = await send(runtime, hooked(runtime, self._request, hooks), self.connection)
        return ids[0]  # type: ignore[return-value]


def hooked(runtime: Runtime, request: JobRequest, hooks: ExitStack) -> JobRequest:
    """Show a request to the app's middleware, and enter the context managers that those give."""
    if runtime.dispatch_hooks:
        given, request.meta = request.meta, None
        pending: PendingJob[int] = PendingJob(request, runtime)
        pending._used = True
        for hook in runtime.dispatch_hooks:
            if isinstance(around := hook(pending), AbstractContextManager):
                hooks.enter_context(around)
        request.meta = (request.meta or {}) | (given or {})
    return request


def _key(option: str, key: object) -> str:
    """Unlike a name, it is only hashed, so it may be as long as a URL."""
    if not isinstance(key, str | int | UUID) or key == "":
        raise InvalidJob(f"a {option} key must be a string or int, not {values.brief(key)}")
    return ascii(format(key))


def checked_connection(connection: object) -> object:
    if connection is None:
        raise InvalidJob("using() needs a connection or a session, not None")
    return connection
