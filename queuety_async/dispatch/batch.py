"""Many jobs in one commit: a batch, and a chain, whose links run one after another."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import ExitStack
from typing import Any, Protocol, Self

from queuety_async import values
from queuety_async.definitions.catalog import FAILURE_HANDLERS
from queuety_async.definitions.options import Priority
from queuety_async.definitions.registry import Registry
from queuety_async.dispatch.failure_handler import FailureHandler
from queuety_async.dispatch.pending import (
    PendingJob,
    checked_connection,
    checked_meta,
    hooked,
    option,
)
from queuety_async.dispatch.sending import Dispatch, send_many
from queuety_async.errors import InvalidJob
from queuety_async.inserts.enqueue import CHUNK_JOBS
from queuety_async.inserts.request import JobRequest, request_by_name, request_for
from queuety_async.runtime import Runtime
from queuety_async.runtime.context import current_runtime
from queuety_async.runtime.deferred import Deferred
from queuety_async.values import Key


class JobLike(Protocol):
    """An instance of `Job`."""

    def failed(self, exception: BaseException) -> object: ...


type Item = JobLike | PendingJob[Any] | Mapping[str, Any]

_ITEM_KEYS = frozenset(("handler", "payload", "queue", "priority", "delay", "max_attempts"))


def request_from_item(registry: Registry, item: object) -> JobRequest:
    if type(item) is not dict and hasattr(item, "handler_aliases") and not isinstance(item, type):
        return request_for(item)
    if type(item) is dict or isinstance(item, Mapping):
        return _request_from_dict(registry, item)
    if not isinstance(item, PendingJob):
        raise InvalidJob(f"expected a Job, a PendingJob or a dict, not {values.brief(item)}")
    item._used = True
    if item._skipped:
        raise InvalidJob("its dispatch_if or dispatch_unless sends nothing: leave it out")
    if item.connection is not None:
        raise InvalidJob("using() belongs on the whole batch or chain, not on one of its jobs")
    return item._hand_over()


def _request_from_dict(registry: Registry, item: Mapping[Any, Any]) -> JobRequest:
    if not _ITEM_KEYS.issuperset(item):
        key = next(key for key in item if key not in _ITEM_KEYS)
        raise InvalidJob(f"unknown key {key!r}; {values.suggestion(key, _ITEM_KEYS)}")
    if "handler" not in item:
        raise InvalidJob("the key 'handler' is missing")
    request = request_by_name(registry, item["handler"], item.get("payload"))
    if len(item) > 2 or "payload" not in item:
        if (queue := item.get("queue")) is not None:
            request.queue = values.queue_name("queue", queue)
        if (priority := item.get("priority")) is not None:
            request.priority = Priority.of(priority).value
        if (delay := item.get("delay")) is not None:
            request.delay = values.seconds("delay", delay)
        if (attempts := item.get("max_attempts")) is not None:
            request.stored_options().max_attempts = values.count("max_attempts", attempts)
    return request


class _Several[T](Dispatch[T]):
    def __init__(self, items: Iterable[Item], runtime: Runtime | None = None) -> None:
        self.runtime = runtime
        if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
            self._used = True
            raise InvalidJob(f"{self!r} takes a list of jobs, not {values.brief(items)}")
        self._items = items

    def __repr__(self) -> str:
        return f"a {type(self).__name__.lower()}"

    @option
    def using(self, connection: object) -> Self:
        """Store them in this connection's or session's transaction, which the caller commits."""
        self.connection = checked_connection(connection)
        return self

    async def _send(self) -> list[int]:
        runtime = self.runtime or current_runtime()
        at_hand = self._items if isinstance(self._items, list | tuple) else ()
        try:
            with ExitStack() as hooks:
                requests = self._requests(runtime)
                if runtime.dispatch_hooks:
                    requests = (hooked(runtime, request, hooks) for request in requests)
                listed = 0 < len(at_hand) < CHUNK_JOBS
                return await send_many(runtime, requests, self.connection, listed=listed)
        except BaseException:
            for item in at_hand:
                if isinstance(item, PendingJob):
                    item._used = True
            raise

    def _requests(self, runtime: Runtime) -> Iterator[JobRequest]:
        registry = runtime.registry
        return (request_from_item(registry, item) for item in self._items)


class Batch(_Several[list[int]]):
    """Jobs that are stored all together or not at all. Await it for their ids, in order."""

    async def _perform(self) -> list[int]:
        return await self._send()


class Chain(_Several[int]):
    """Jobs each of which waits for the one before. Await `dispatch()` for the first one's id."""

    _queue: str | None = None
    _priority: int | None = None
    _catch: str | None = None
    _meta: dict[str, str] | None = None

    @option
    def on_queue(self, name: str) -> Self:
        """The queue of every link whose own dispatch call names none."""
        self._queue = values.queue_name("queue", name)
        return self

    @option
    def with_priority(self, priority: Priority | int | str) -> Self:
        """The priority of every link whose own dispatch call gives none."""
        self._priority = Priority.of(priority).value
        return self

    @option
    def with_meta(self, /, **labels: Key) -> Self:
        """Label every link."""
        self._meta = (self._meta or {}) | checked_meta(labels)
        return self

    @option
    def catch(self, handler: type[FailureHandler]) -> Self:
        """Call this handler when a link is buried."""
        is_handler = isinstance(handler, type) and issubclass(handler, FailureHandler)
        if not is_handler or not hasattr(handler, "handle"):
            raise InvalidJob(
                "catch() takes a subclass of FailureHandler that has a `handle` method, "
                f"not {values.brief(handler)}"
            )
        self._catch = FAILURE_HANDLERS.name_of(handler)
        return self

    def dispatch(self) -> Deferred[int]:
        """Store all the links in one commit."""
        return self

    async def _perform(self) -> int:
        if not (ids := await self._send()):
            raise InvalidJob("a chain needs at least one job")
        return ids[0]

    def _requests(self, runtime: Runtime) -> Iterator[JobRequest]:
        watched = False
        for position, request in enumerate(super()._requests(runtime)):
            request.follows, request.follows_watched = position > 0, watched
            # A twin may stand in for a unique link. The last link is known only in a list.
            is_last = isinstance(self._items, Sized) and position + 1 == len(self._items)
            request.watched = watched = not (request.rule or is_last)
            if request.follows and request.rule:
                raise InvalidJob(
                    f"only a chain's first link can be {request.rule.option}(): "
                    "a twin would not wait"
                )
            request.queue = request.queue or self._queue
            if request.priority is None:
                request.priority = self._priority
            if self._meta:
                request.meta = self._meta | (request.meta or {})
            if self._catch:
                request.stored_options().catch = self._catch
            yield request
