"""`Queuety`, the one object that an application holds."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict
from datetime import tzinfo
from typing import Any, Literal, Self, Unpack, overload

from queuety_async.admin.api import Admin
from queuety_async.definitions import registry
from queuety_async.definitions.layers import checked_middleware
from queuety_async.definitions.timing import Timing
from queuety_async.dispatch.batch import Batch, Chain, Item
from queuety_async.dispatch.pending import PendingJob
from queuety_async.errors import InvalidState
from queuety_async.inserts.request import request_of
from queuety_async.jobs.inline import run_inline
from queuety_async.jobs.job import Job
from queuety_async.jobs.middleware import Middleware
from queuety_async.runtime.deferred import Deferred, OnAnyLoop
from queuety_async.runtime.runtime import Resources, Runtime
from queuety_async.schedules.schedule import declare
from queuety_async.settings import DatabaseUrl, Settings, SettingValues, load_settings
from queuety_async.storage import backends
from queuety_async.testing.context import Testing
from queuety_async.transitions.worker_info import ALL_QUEUES
from queuety_async.values import Duration
from queuety_async.worker import lifespans
from queuety_async.worker.worker import Queues, Worker, checked_info


class Queuety(Admin):
    """A job queue in one database. Making it does no I/O; `async with app:` opens it.

    `resources` gives an async context manager that each worker enters once, and whose value jobs
    see as `current_job().state`. `middleware` wraps every job.
    """

    def __init__(
        self,
        database_url: DatabaseUrl | None = None,
        *,
        resources: Resources | None = None,
        middleware: Sequence[Middleware] = (),
        **settings: Unpack[SettingValues],
    ) -> None:
        loaded = load_settings({"database_url": database_url, **settings})
        self._runtime = Runtime(loaded, checked_middleware("middleware", middleware), resources)

    def __repr__(self) -> str:
        return f"<Queuety, {'open' if self._runtime.is_open else 'closed'}>"

    @property
    def settings(self) -> Settings:
        """The settings in force."""
        return self._runtime.settings

    @property
    def handlers(self) -> list[str]:
        """The names of the handlers and job classes that this process can run."""
        return sorted(self._runtime.registry.everything())

    def knows(self, handler: str) -> bool:
        """Whether this process can run jobs of this name, which may be another for its class."""
        return self._runtime.registry.find(handler) is not None

    def configure(
        self, database_url: DatabaseUrl | None = None, **settings: Unpack[SettingValues]
    ) -> None:
        """Change settings before the app is opened, as from an application factory."""
        if self._runtime.is_open:
            raise InvalidState("an open app cannot be configured: do it before `async with app:`")
        given = {"database_url": database_url, **settings}
        changes = {name: value for name, value in given.items() if value is not None}
        self._runtime.settings = load_settings(asdict(self.settings) | changes)

    async def __aenter__(self) -> Self:
        await self._runtime.open()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._runtime.close()

    def __enter__(self) -> Self:
        self._runtime.portal.enter()
        return self

    def __exit__(self, *exception: object) -> None:
        self._runtime.portal.exit()

    async def migrate(self) -> int:
        """Create or upgrade the schema, and give the number of migrations applied."""
        return await self._runtime.migrate()

    def migration_sql(self) -> list[str]:
        """The SQL of each migration, for those who apply them with a tool of their own."""
        return backends.storage_for(self.settings).migrations()

    def register(self, name: str, handler: object, **config: object) -> None:
        """Name a `Handler` class, an instance of one, or a function of the payload."""
        self._runtime.registry.register(name, handler, config)

    def handler[T](self, name: str, **config: object) -> Callable[[T], T]:
        """`register` as a decorator."""
        registry.check_handler_name(name)

        def register(handler: T) -> T:
            self.register(name, handler, **config)
            return handler

        return register

    def discover(self, package: str) -> None:
        """Import all of a package's modules, so that a worker knows the jobs in them."""
        registry.discover(package)

    def schedule(
        self,
        job_or_name: Job[Any] | type[Job[Any]] | str,
        payload: dict[str, Any] | None = None,
        *,
        cron: str | None = None,
        every: Duration | None = None,
        tz: str | tzinfo = "UTC",
        name: str | None = None,
        queue: str | None = None,
        overlap: Literal["allow", "skip"] = "allow",
    ) -> None:
        """Declare a recurring job. Each tick is enqueued once, however many workers declare it."""
        timing = Timing.checked(cron, every, tz)
        declare(self._runtime, job_or_name, payload, timing, name, queue, overlap)

    @overload
    def dispatch[Of: Job[Any]](self, job: Of) -> PendingJob[int, Of]: ...
    @overload
    def dispatch(
        self, job: Job[Any] | str, payload: Mapping[str, Any] | None = None
    ) -> PendingJob: ...
    def dispatch(self, job: object, payload: object = None) -> PendingJob:
        """A job, or a handler's name and a payload. Set its options, then await it for its id."""
        return PendingJob(request_of(self._runtime.registry, job, payload), self._runtime)

    def batch(self, items: Iterable[Item]) -> Batch:
        """Many jobs, stored all together or not at all. Await it for their ids, in order."""
        return Batch(items, self._runtime)

    def chain(self, links: Iterable[Item]) -> Chain:
        """Jobs that run one after another. Await its `dispatch()` for the first one's id."""
        return Chain(links, self._runtime)

    @overload
    async def dispatch_sync[T](self, job: Job[T]) -> T: ...
    @overload
    async def dispatch_sync(self, job: str, payload: Mapping[str, Any] | None = None) -> Any: ...
    async def dispatch_sync(self, job: object, payload: object = None) -> Any:
        """Call `handle` here and now, with no row, worker or middleware, and give its value."""
        return await run_inline(self._runtime, request_of(self._runtime.registry, job, payload))

    def worker(
        self,
        queues: Queues = None,
        concurrency: int = 100,
        cost_budget: int | None = None,
        *,
        processes: int | None = None,
        threads: int | None = None,
    ) -> Worker:
        """A worker for `async with`. Earlier queues drain first, and "*" stands for all.

        `processes` bounds its jobs with `executor = "process"`, by default to one for each core.
        `threads` bounds those that are a plain `def`.
        """
        info = checked_info(queues, concurrency, cost_budget, processes, threads)
        return Worker(self._runtime, info)

    def flush(
        self, queues: Queues = None, wait: bool = False, concurrency: int = 100
    ) -> Deferred[int]:
        """Run what is due until none is left, and give the number of attempts.

        With `wait`, also wait out retries and delays.
        """
        worker = self.worker(ALL_QUEUES if queues is None else queues, concurrency)
        return OnAnyLoop(lambda: worker.flush(wait=wait))

    def lifespan(
        self,
        queues: Queues = None,
        concurrency: int = 100,
        cost_budget: int | None = None,
        *,
        worker: bool = True,
        processes: int | None = None,
        threads: int | None = None,
    ) -> Callable[[Any], AbstractAsyncContextManager[None]]:
        """For FastAPI and Starlette: opens the app and, unless `worker` is false, runs a worker."""
        info = checked_info(queues, concurrency, cost_budget, processes, threads)
        return lifespans.lifespan(self._runtime, info if worker else None)

    def cleanup_ctx(
        self,
        queues: Queues = None,
        concurrency: int = 100,
        cost_budget: int | None = None,
        *,
        worker: bool = True,
        processes: int | None = None,
        threads: int | None = None,
    ) -> Callable[[Any], AsyncIterator[None]]:
        """`lifespan` for aiohttp's `cleanup_ctx`."""
        lifespan = self.lifespan(
            queues, concurrency, cost_budget, worker=worker, processes=processes, threads=threads
        )
        return lifespans.cleanup_ctx(lifespan)

    def testing(self, state: object = None) -> Testing:
        """For tests: swap in an empty database in memory, whose jobs run only when flushed.

        Enter it by `async with`, or by `with` in a sync test.
        """
        return Testing(self._runtime, state)
