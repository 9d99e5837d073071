"""A worker's life: starting, flushing and stopping."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, nullcontext
from typing import Self

from queuety_async import values
from queuety_async.errors import ConfigurationError, InvalidState
from queuety_async.jobs.options import DEFAULT_QUEUE
from queuety_async.ledger.manifest import ALL_QUEUES, Manifest, live_manifests
from queuety_async.runtime import Runtime
from queuety_async.storage.protocol import Transaction
from queuety_async.values import Duration
from queuety_async.worker.crew import Crew
from queuety_async.worker.flushing import drain
from queuety_async.worker.service import log
from queuety_async.worker.shutdown import Shutdown

Queues = str | Iterable[str] | None


def checked_manifest(queues: Queues, concurrency: object, cost_budget: object) -> Manifest:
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
    return Manifest(
        tuple(dict.fromkeys(checked)),
        values.count("concurrency", concurrency, ConfigurationError),
        None
        if cost_budget is None
        else values.count("cost_budget", cost_budget, ConfigurationError),
    )


class Worker:
    """Runs jobs for as long as its `async with` block is open. Get one from `app.worker()`."""

    def __init__(self, runtime: Runtime, manifest: Manifest) -> None:
        self._runtime = runtime
        self._manifest = manifest
        self._crew: Crew | None = None
        self._exits: AsyncExitStack | None = None
        self._stop_requested = asyncio.Event()
        self._shutdown = Shutdown()

    @property
    def id(self) -> int:
        """Its id in `app.workers()`. It changes if the worker loses its lease."""
        return self._crew.member.id if self._crew else 0

    @property
    def attempts(self) -> int:
        """How many attempts it has started."""
        return self._crew.runner.started if self._crew else 0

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
        if self._crew is not None:
            self._crew.feeder.claiming = self._crew.scheduler.active = False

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
        """Start, run what is due until none is left, and stop. Give the number of attempts."""
        crew = await self._start(flushing=True, on_error=on_error)
        draining = asyncio.create_task(drain(crew, wait=wait))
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
    ) -> Crew:
        if self._exits is not None:
            raise InvalidState("a worker starts only once: get another from app.worker()")
        runtime = self._runtime
        async with AsyncExitStack() as exits:
            self._exits = exits
            database = await exits.enter_async_context(runtime.opened())
            if runtime.rehearsal:
                state = runtime.rehearsal.state
            else:
                state = await exits.enter_async_context((runtime.resources or nullcontext)())
            crew = self._crew = Crew(runtime, database, self._manifest, state)
            crew.on_error = crew.notices.on_error = on_error
            crew.recovers_at_once = flushing
            await exits.enter_async_context(database.storage.listen(crew.lookout.hear))
            await crew.member.join()
            crew.start()
            exits.push_async_callback(self._shutdown.run, crew)
            exits.callback(self.stop)
            crew.heartbeat.start()
            if self._stop_requested.is_set():
                self.stop()
            if not flushing:
                await self._announce(crew)
            self._exits = exits.pop_all()
        return crew

    async def _announce(self, crew: Crew) -> None:
        async def manifests(tx: Transaction) -> list[Manifest]:
            return list((await live_manifests(tx, await tx.now())).values())

        queues, concurrency = ", ".join(self._manifest.queues), self._manifest.concurrency
        log.info("worker started on %s, with concurrency %d", queues, concurrency)
        declared = {code.fixed.queue for code in self._runtime.registry.everything().values()}
        declared |= {schedule.spec.queue for schedule in self._runtime.schedules.values()}
        live = await crew.database.read(manifests)
        for queue in sorted(filter(None, declared)):
            if not any(manifest.serves(queue) for manifest in live):
                log.warning("the code declares the queue %r, but no live worker serves it", queue)
