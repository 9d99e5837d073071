"""A worker's life: starting, flushing and stopping."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, nullcontext, suppress
from contextvars import Context
from typing import Self

import anyio

from queuety_async import values
from queuety_async.errors import ConfigurationError, InvalidState, QueuetyError
from queuety_async.jobs.options import DEFAULT_QUEUE
from queuety_async.ledger.manifest import ALL_QUEUES, Manifest, live_manifests
from queuety_async.runtime import Runtime
from queuety_async.storage.protocol import Transaction
from queuety_async.values import Duration
from queuety_async.worker.attempt import Attempt, Interruption
from queuety_async.worker.crew import Crew
from queuety_async.worker.deadlines import report_uncancellable
from queuety_async.worker.service import log

Queues = str | Iterable[str] | None

_UNWINDING = 2.0  # for cancelled handlers to run their `finally` blocks
_LAST_WRITES = 2.0
_GLANCE = 0.02


def checked_manifest(queues: Queues, concurrency: object, cost_budget: object) -> Manifest:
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
        self._grace_ends = float("inf")
        self._stragglers: list[Attempt] = []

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
        return [attempt.id for attempt in self._stragglers if attempt.is_running]

    def stop(self, grace: Duration | None = None) -> None:
        """Claim no more jobs, and end `wait()`. `grace` shortens `shutdown_grace`."""
        settings = self._runtime.settings
        seconds = settings.shutdown_grace if grace is None else values.seconds("grace", grace)
        self._grace_ends = min(self._grace_ends, time.monotonic() + seconds)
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
        draining = asyncio.create_task(self._drain(crew, wait=wait))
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
            crew.on_error, crew.recovers_at_once = on_error, flushing
            await exits.enter_async_context(database.storage.listen(crew.lookout.hear))
            await crew.member.join()
            # anyio's task group stays inside this one task, whichever tasks enter and leave.
            services = asyncio.create_task(crew.run(), context=Context())
            crew.heartbeat.start()
            exits.push_async_callback(self._shut_down, crew, services)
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

    async def _drain(self, crew: Crew, *, wait: bool) -> None:
        def activity() -> tuple[int, ...]:
            return crew.feeder.claimed, crew.clerk.changes, crew.notices.handled

        for once in (crew.scheduler, crew.janitor, crew.audit, crew.retention):
            await once.catch_up()
        crew.scheduler.active = False
        queues = None if ALL_QUEUES in self._manifest.queues else self._manifest.queues
        while True:
            before = activity()
            # Asked first: a job that falls due after this is either still upcoming, or is run.
            upcoming = wait and await _despite_outages(
                lambda: crew.database.read(lambda tx: tx.upcoming(queues))
            )
            await crew.lookout.catch_up()
            await crew.clerk.catch_up()
            await crew.notices.catch_up()
            crew.feeder.rewind()
            await crew.feeder.catch_up()
            await _until_idle(crew, lambda: float("inf"))
            if activity() == before:
                if not upcoming:
                    return
                await asyncio.sleep(min(self._runtime.settings.poll_interval, 0.1))

    async def _shut_down(self, crew: Crew, services: "asyncio.Task[None]") -> None:
        self.stop()
        try:
            with anyio.CancelScope(shield=True):
                await self._finish_jobs(crew)
        finally:
            crew.notices.accepting = False
            for hook in crew.notices.hooks.values():
                hook.cancel()
            crew.runner.interrupt(crew.runner.running, Interruption.STOPPING)
            self._stragglers = list(crew.runner.running)
            services.cancel()
            with anyio.CancelScope(shield=True):
                await self._leave(crew, services)

    async def _finish_jobs(self, crew: Crew) -> None:
        await _until_idle(crew, lambda: self._grace_ends)
        # A thread cannot be cancelled, and if it ends in time its work should count.
        cancellable = [job for job in crew.runner.running if not job.definition.threaded]
        crew.runner.interrupt(cancellable, Interruption.STOPPING)
        last_call = time.monotonic() + _UNWINDING
        await _until_idle(crew, lambda: last_call)
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_WRITES):
                while crew.slots.held - crew.runner.running:
                    await crew.feeder.catch_up()
                    await crew.clerk.catch_up()
                    await asyncio.sleep(_GLANCE)
                if not crew.runner.running:  # hooks of the last burials
                    await crew.notices.catch_up()
                    await _until_idle(crew, lambda: max(self._grace_ends, last_call))

    async def _leave(self, crew: Crew, services: "asyncio.Task[None]") -> None:
        try:
            await asyncio.wait([services])
            await crew.runner.workflows.close()
            for attempt in self._stragglers:
                report_uncancellable(attempt)
            async with asyncio.timeout(_LAST_WRITES + 3):
                await crew.database.save_figures()
                if not self._stragglers:
                    await crew.member.leave(holds_jobs=bool(crew.slots.held))
        except (QueuetyError, TimeoutError) as error:
            log.warning("this worker could not sign off, so its lease will expire: %r", error)
        finally:
            await crew.heartbeat.stop(self._stragglers)


async def _until_idle(crew: Crew, deadline: Callable[[], float]) -> None:
    while crew.slots.held or crew.feeder.under_way or crew.notices.hooks:
        if time.monotonic() >= deadline():
            return
        crew.slots.emptied.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(_GLANCE):
                await crew.slots.emptied.wait()


async def _despite_outages(call: Callable[[], Awaitable[bool]]) -> bool:
    try:
        return await call()
    except QueuetyError:
        return True
