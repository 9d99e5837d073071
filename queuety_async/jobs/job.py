"""The class style: a job is a class whose fields are its payload."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from queuety_async.definitions.attributes import check_class
from queuety_async.definitions.catalog import JOB_CLASSES
from queuety_async.dispatch.batch import Chain, Item
from queuety_async.dispatch.pending import PendingJob
from queuety_async.errors import InvalidJob
from queuety_async.inserts.request import request_for
from queuety_async.jobs.middleware import Middleware


class Job[Result = Any]:
    """Subclass it as a dataclass and define `handle`. `Job[T]` names the type of its result.

    Settings are class attributes or properties: `queue`, `priority`, `tries`, `backoff`,
    `timeout`, `rate_limit`, `concurrency_group`, `concurrency_limit`, `cost_units`, `fair_key`,
    `order_key`, `on_burial`, `expires_after` and `executor`.
    """

    __slots__ = ()

    #: The name in the queue. By default, the class's importable dotted name.
    handler_name: ClassVar[Any] = None
    #: Former names, whose queued jobs this class still runs.
    handler_aliases: ClassVar[Any] = ()

    # No declaration lets type checkers accept both an attribute and a property in a subclass.
    if not TYPE_CHECKING:
        queue = priority = tries = backoff = timeout = None
        rate_limit = concurrency_group = concurrency_limit = cost_units = executor = None
        fair_key = order_key = on_burial = expires_after = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        check_class(cls)
        if cls.handle is not Job.handle:
            JOB_CLASSES.add(cls)

    def handle(self) -> Result | Awaitable[Result]:
        """Do the work and return the result. A plain `def` runs in a thread."""
        raise NotImplementedError

    def failed(self, exception: BaseException) -> object:
        """Called at least once when the job is buried."""
        return None

    def middleware(self) -> Sequence[Middleware]:
        """What wraps this job's attempts, outermost first."""
        return ()

    @classmethod
    def dispatch[**P, Own: Job[Any]](
        cls: Callable[P, Own], /, *args: P.args, **kwargs: P.kwargs
    ) -> PendingJob[int, Own]:
        """A job made of these arguments. Set its options, then await it for its id."""
        return PendingJob(request_for(_construct(cls, *args, **kwargs)))

    @classmethod
    def dispatch_if[**P](
        cls: Callable[P, Job[Any]], condition: object, /, *args: P.args, **kwargs: P.kwargs
    ) -> PendingJob[int | None]:
        """Like `dispatch` if `condition` is true. Otherwise awaiting it gives None."""
        return PendingJob(request_for(_construct(cls, *args, **kwargs)) if condition else None)

    @classmethod
    def dispatch_unless[**P](
        cls: Callable[P, Job[Any]], condition: object, /, *args: P.args, **kwargs: P.kwargs
    ) -> PendingJob[int | None]:
        """Like `dispatch` if `condition` is false. Otherwise awaiting it gives None."""
        return PendingJob(None if condition else request_for(_construct(cls, *args, **kwargs)))

    @classmethod
    def with_chain(cls, links: Iterable[Item]) -> Chain:
        """`app.chain(links)` on the current app. The list holds every link, the first too."""
        return Chain(links)


def _construct[**P](cls: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> Any:
    try:
        return cls(*args, **kwargs)
    except TypeError as error:
        hint = "; is @dataclass missing?" if "takes no arguments" in str(error) else ""
        raise InvalidJob(f"{error}{hint}") from error
