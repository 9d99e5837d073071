"""A worker's life: starting, flushing and stopping."""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, nullcontext
from typing import Self

from queuety_async import values
from queuety_async.definitions.options import DEFAULT_QUEUE, PROCESS, THREAD
from queuety_async.errors import ConfigurationError, InvalidState
from queuety_async.runtime import Runtime
from queuety_async.storage.protocol import Transaction
from queuety_async.transitions.worker_info import ALL_QUEUES, WorkerInfo, live_workers
from queuety_async.values import Duration
from queuety_async.worker.flushing import drain
from queuety_async.worker.service import log
from queuety_async.worker.services import Services
from queuety_async.worker.shutdown import Shutdown

Queues = str | Iterable[str] | None


def checked_info(
    queues: Queues,
    concurrency: object,
    cost_budget: object,
    processes: object = None,
    threads: object = None,
) -> WorkerInfo:
    if queues is not None and not isinstance(queues, Iterable):
        raise ConfigurationError(f"queues must be a list of names, not {values.brief(queues)}")
    names = queues.split(",") if isinstance(queues, str) else queues
    names = (
        [DEFAULT_QUEUE]
        if names is None
        else [name.strip() if isinstance(name, str) else name for name in names]
    )
    if not names:
        raise ConfigurationError("queues must name at least one queue, or be '*'")
    checked = (
        name if name == ALL_QUEUES else values.queue_name("a queue", name, ConfigurationError)
        for name in names
    )
    default = os.process_cpu_count() or 1
    pools = {
        PROCESS: values.count(
            "processes", default if processes is None else processes, ConfigurationError
        )
    }
    if threads is not None:
        pools[THREAD] = values.count("threads", threads, ConfigurationError)
    return WorkerInfo(
        tuple(dict.fromkeys(checked)),
        values.count("concurrency", concurrency, ConfigurationError),
        None
        if cost_budget is None
        else values.count("cost_budget", cost_budget, ConfigurationError),
        pools,
    )


# If a running worker were garbage-collected, as when a notebook's cell is run again, its app would
# close while its heartbeat went on.
_STARTED: set[Worker] = set()


class Worker:
    """Runs jobs for as long as its `async with` block is open. Get one from `app.worker()`."""

    def __init__(self, runtime: Runtime, info: WorkerInfo) -> None:
        self._runtime = runtime
        self._info = info
        if runtime.framework is not None:
            runtime.framework.discover()
            info.pools = {THREAD: runtime.framework.threads} | info.pools
        self._services: Services | None = None
        self._exits: AsyncExitStack | None = None
        self._stop_requested = asyncio.Event()
        self._shutdown = Shutdown()

    @property
    def id(self) -> int:
        """Its id in `app.workers()`. It changes if the worker loses its lease."""
        return self._services.member.id if self._services else 0

    @property
    def attempts(self) -> int:
        """How many attempts it has started."""
        return self._services.runner.started if self._services else 0

    @property
    def stragglers(self) -> list[int]:
        """After it has stopped: the ids of jobs whose code could not be cancelled and runs on."""
        return [attempt.id for attempt in self._shutdown.stragglers if attempt.is_running]

    def stop(self, grace: Duration | None = None) -> None:
        """Claim no more jobs, and end `wait()`. `grace` shortens `shutdown_grace`."""
        settings = self._runtime.settings
        seconds = settings.shutdown_grace if grace is None else values.seconds("grace", grace)
        self._shutdown.allow(seconds)
        self._stop_requested.set()
        if self._services is not None:
            self._services.stop_taking_work()

    async def wait(self) -> None:
        """Return once `stop()` has been called."""
        await self._stop_requested.wait()

    async def __aenter__(self) -> Self:
        await self._start(flushing=False)
        return self

    async def __aexit__(self, *exception: object) -> None:
        assert self._exits is not None
        await self._exits.aclose()

    async def flush(
        self, *, wait: bool = False, on_error: Callable[[BaseException], None] | None = None
    ) -> int:
        """Start, run what is due until none is left, and stop. Return the number of attempts."""
        services = await self._start(flushing=True, on_error=on_error)
        draining = asyncio.create_task(drain(services, wait=wait))
        stopped = asyncio.create_task(self.wait())
        try:
            await asyncio.wait([draining, stopped], return_when=asyncio.FIRST_COMPLETED)
            if draining.done():
                draining.result()
        finally:
            draining.cancel()
            stopped.cancel()
            await self.__aexit__()
        return self.attempts

    async def _start(
        self, *, flushing: bool, on_error: Callable[[BaseException], None] | None = None
    ) -> Services:
        if self._exits is not None:
            raise InvalidState("a worker starts only once: get another from app.worker()")
        runtime = self._runtime
        async with AsyncExitStack() as exits:
            self._exits = exits
            database = await exits.enter_async_context(runtime.opened())
            state = await exits.enter_async_context((runtime.resources or nullcontext)())
            services = self._services = Services(
                runtime, database, self._info, state, flushing=flushing, on_error=on_error
            )
            exits.push_async_callback(services.heartbeat.stop)
            await services.heartbeat.start()
            await exits.enter_async_context(database.storage.listen(services.poller.hear))
            await services.stager.resolve_all()
            await services.member.join()
            services.start()
            exits.push_async_callback(self._shutdown.run, services)
            exits.callback(self.stop)
            if self._stop_requested.is_set():
                self.stop()
            if not flushing:
                await self._announce(services)
            _STARTED.add(self)
            exits.callback(_STARTED.discard, self)
            self._exits = exits.pop_all()
        return services

    async def _announce(self, services: Services) -> None:
        async def infos(tx: Transaction) -> list[WorkerInfo]:
            return list((await live_workers(tx, await tx.now())).values())

        queues, concurrency = ", ".join(self._info.queues), self._info.concurrency
        log.info("worker started on %s, with concurrency %d", queues, concurrency)
        declared = {code.fixed.queue for code in self._runtime.registry.everything().values()}
        declared |= {schedule.spec.queue for schedule in self._runtime.schedules.values()}
        live = await services.database.read(infos)
        for queue in sorted(filter(None, declared)):
            if not any(info.serves(queue) for info in live):
                log.warning("the code declares the queue %r, but no live worker serves it", queue)
