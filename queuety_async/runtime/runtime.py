"""One app's code and settings, and the way from any thread or event loop to its database."""

import asyncio
import inspect
import multiprocessing
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Protocol
from weakref import WeakSet

import anyio
from msgspec.structs import astuple

from queuety_async.codec.encoding import SIZE_LIMITS
from queuety_async.definitions.definition import Definition, forget_classes
from queuety_async.definitions.layers import Layer, defines
from queuety_async.definitions.options import NO_OPTIONS, POLICY_FIELDS, Options
from queuety_async.definitions.policy import Policy, Tries, resolve
from queuety_async.definitions.registry import Registry
from queuety_async.definitions.schedule import Schedule
from queuety_async.errors import ConfigurationError, InvalidJob, InvalidState
from queuety_async.inserts.draft import Draft
from queuety_async.runtime.database import Database
from queuety_async.runtime.portal import Portal
from queuety_async.settings import Settings
from queuety_async.storage.backends import ensure_schema, storage_for
from queuety_async.storage.drivers import is_blocking
from queuety_async.storage.loop_thread import wait_for
from queuety_async.storage.protocol import Access, Procedure, Storage

Resources = Callable[[], AbstractAsyncContextManager[Any]]

CHILD_NAME = "queuety-job"
_UNKNOWN_CODE = (Options(), Tries(None, False))
_MAX_CACHED_POLICIES = 10_000
_LOOP_PATIENCE = 1.0
OPEN_RUNTIMES: set[Runtime] = set()
ALL_RUNTIMES: WeakSet[Runtime] = WeakSet()


class Framework(Protocol):
    """A web framework that owns the database. Its app dispatches and opens without being asked."""

    connection: Any  # a sync one: that of whichever thread uses it

    threads: int  # each has a connection, so a worker runs no more plain functions at once

    def discover(self) -> None:
        """Import the modules that have jobs."""

    def database_url(self) -> str:
        """It changes when tests begin."""

    def in_thread[T](self, call: Callable[[], T]) -> Awaitable[T]: ...

    def close_connections(self) -> None:
        """Close those of the calling thread."""

    def child_set_up(self) -> Callable[[], None]:
        """Return what a child process must call first. It is pickled."""


class Runtime:
    def __init__(
        self, settings: Settings, middleware: Sequence[Layer], resources: Resources | None
    ) -> None:
        self.settings = settings
        self.middleware = middleware
        self.resources = _checked_resources(resources)
        self.registry = Registry()
        self.schedules: dict[str, Schedule] = {}
        self.dispatch_hooks = [m.dispatching for m in middleware if defines(type(m), "dispatching")]
        self.portal = Portal(self.opened)
        self.make_storage: Callable[[Settings], Storage] = storage_for
        self.inline_state: Any = None  # for `dispatch_sync` outside a job
        self.embeds_workers = True  # in the lifespans that ask for one
        self.starts_children = True  # for jobs with `executor = "process"`
        self.is_default = False  # among several open apps
        # Connections belong to the event loop that made them, so each loop opens its own.
        self.databases: dict[asyncio.AbstractEventLoop, Database] = {}
        self._opening: dict[asyncio.AbstractEventLoop, asyncio.Lock] = {}
        self._policies: dict[object, Policy] = {}
        self.framework: Framework | None = None
        self._frameworks_url: str | None = None
        self._unopened: tuple[Settings, Storage] | None = None
        # What a child process finds its own copy of the app by.
        self.identity = settings.database_url, settings.schema
        ALL_RUNTIMES.add(self)

    @property
    def is_open(self) -> bool:
        return self.portal.entered > 0 or any(map(_usable, tuple(self.databases.values())))

    @property
    def database(self) -> Database:
        """This event loop's, or else any other's."""
        if (loop := asyncio._get_running_loop()) and loop in self.databases:
            return self.databases[loop]
        self.portal.revive()
        if usable := [*filter(_usable, tuple(self.databases.values()))]:
            return max(usable, key=lambda database: database.loop.is_running())
        raise InvalidState(
            "the app is not open: use `async with app:`, or `with app:` in sync code, "
            "or give your web framework `app.lifespan()`"
        )

    async def open(self) -> Database:
        loop = asyncio.get_running_loop()
        async with self._opening.setdefault(loop, asyncio.Lock()):
            if loop not in self.databases:
                self.databases[loop] = await self._connect()
                self.update_registration()
            self.databases[loop].users += 1
            return self.databases[loop]

    async def close(self, database: Database | None = None) -> None:
        database = database or self.databases[asyncio.get_running_loop()]
        database.users -= 1
        if not database.users:
            if self.databases.get(database.loop) is database:
                del self.databases[database.loop]
            self._opening.pop(database.loop, None)
            self.update_registration()
            with anyio.CancelScope(shield=True):
                await database.close()

    def update_registration(self) -> None:
        """A dispatch that names no app looks among the open ones."""
        if self.is_open:
            OPEN_RUNTIMES.add(self)
            SIZE_LIMITS[self] = self.settings.max_payload_bytes
        else:
            OPEN_RUNTIMES.discard(self)
            SIZE_LIMITS.pop(self, None)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Database]:
        database = await self.open()
        try:
            yield database
        finally:
            await self.close(database)

    async def migrate(self) -> int:
        storage = self._storage()
        try:
            return await ensure_schema(storage, migrate=True)
        finally:
            await storage.close()

    async def call[T](self, work: Callable[[Database], Awaitable[T]]) -> T:
        """Do some work on the event loop that has the database open."""
        if self.framework is None or asyncio.get_running_loop() in self.databases:
            return await self._call(work)
        await asyncio.to_thread(self.portal.borrow)
        try:
            return await self._call(work)
        finally:
            self.portal.give_back()

    async def _call[T](self, work: Callable[[Database], Awaitable[T]]) -> T:
        database = self.database
        if database.loop is asyncio.get_running_loop():
            return await work(database)
        there = asyncio.run_coroutine_threadsafe(self.call(work), database.loop)
        answer = asyncio.wrap_future(there)
        try:
            while not (await asyncio.wait([answer], timeout=_LOOP_PATIENCE))[0]:
                _check_running(database.loop)
            return answer.result()
        finally:
            answer.cancel()

    def blocking[T](self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        with self._blocked() as database:
            return _run_on(database.loop, work())

    def store_blocking(self, drafts: Sequence[Draft]) -> list[int]:
        """Store drafts for sync code, with no trip to the event loop if the backend allows."""
        with self._blocked() as database:
            if database.loop.is_running() and (ids := database.inserts.try_store(drafts)):
                return ids
            return _run_on(database.loop, _store(database, drafts))

    @contextmanager
    def _blocked(self) -> Iterator[Database]:
        check_may_block()
        with self.portal.borrowed() if self.framework else nullcontext(), self.portal.calling():
            yield self.database

    async def transact[T](
        self, connection: Any, procedure: Procedure[T], access: Access = Access.WRITES
    ) -> T:
        """Run a procedure in the caller's transaction, if there is one, or else in its own."""
        if connection is None:
            return await self.call(lambda database: database.write(procedure))
        if not is_blocking(connection):
            return await self.database.join(connection, procedure)
        join = partial(self.join_blocking, connection, procedure, access)
        if asyncio._get_running_loop() is None:
            return join()
        if self.framework is not None and connection is self.framework.connection:
            return await self.framework.in_thread(join)
        raise InvalidJob(
            "a sync connection would stall this event loop: pass an async one, "
            "or call .blocking() from a thread"
        )

    def join_blocking[T](self, connection: Any, procedure: Procedure[T], access: Access) -> T:
        """It needs no connection of ours, so the app may be closed."""
        for database in filter(_usable, tuple(self.databases.values())):
            return database.storage.join_blocking(connection, procedure, access)
        self.follow_framework()
        if self._unopened is None or self._unopened[0] is not self.settings:
            _check_script_is_guarded()
            self._unopened = self.settings, self.make_storage(self.settings)
        return self._unopened[1].join_blocking(connection, procedure, access)

    def follow_framework(self) -> None:
        if self.framework and (url := self.framework.database_url()) != self._frameworks_url:
            self.settings, self._frameworks_url = replace(self.settings, database_url=url), url

    def declared(self, definition: Definition | None, instance: Any) -> tuple[Options, Tries]:
        return _UNKNOWN_CODE if definition is None else definition.declared(instance)

    def policy(
        self,
        handler: str,
        definition: Definition | None,
        queue: str,
        asked: Options,
        declared: Options,
        tries: Tries,
        middleware: Sequence[Layer] = (),
    ) -> Policy:
        shared = not middleware
        own = definition is not None and definition.varies and astuple(declared)[:POLICY_FIELDS]
        key = definition, handler, queue, own, asked is NO_OPTIONS or astuple(asked)[:POLICY_FIELDS]
        if shared and (policy := self._policies.get(key)) is not None:
            return policy
        layers = (*self.middleware, *middleware)
        policy = resolve(handler, queue, asked, declared, tries, layers, self.settings)
        if shared and len(self._policies) < _MAX_CACHED_POLICIES:
            self._policies[key] = policy
        return policy

    async def _connect(self) -> Database:
        forget_classes()
        self._policies.clear()
        storage = self._storage()
        try:
            await ensure_schema(storage, migrate=self.settings.auto_migrate)
        except BaseException:
            await storage.close()
            raise
        return Database(storage)

    def _storage(self) -> Storage:
        _check_script_is_guarded()
        self.follow_framework()
        other = next(filter(_usable, tuple(self.databases.values())), None)
        return self.make_storage(self.settings) if other is None else other.storage.sibling()


def _run_on[T](loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    there = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return wait_for(there, lambda: _check_running(loop))
    finally:
        there.cancel()


async def _store(database: Database, drafts: Sequence[Draft]) -> list[int]:
    return await database.inserts.store(drafts)


def _checked_resources(resources: Resources | None) -> Resources | None:
    undecorated = inspect.isasyncgenfunction(resources) or inspect.iscoroutinefunction(resources)
    called = hasattr(type(resources), "__aenter__")
    if resources is not None and (undecorated or called or not callable(resources)):
        raise ConfigurationError(
            "resources must be a function that gives an async context manager, such as one "
            "decorated with @asynccontextmanager; pass it uncalled"
        )
    return resources


def _check_script_is_guarded() -> None:
    """A child process imports its worker's script, and must not dispatch its jobs again."""
    process = multiprocessing.current_process()
    if process.name == CHILD_NAME and getattr(process, "_inheriting", False):
        raise InvalidState(
            "a job's child process has to import this script: "
            'put what uses the app under `if __name__ == "__main__":`'
        )


def check_may_block() -> None:
    if asyncio._get_running_loop() is not None:
        raise InvalidState("blocking() would stall this event loop: use `await` here")


def _check_running(loop: asyncio.AbstractEventLoop) -> None:
    if not loop.is_running():
        raise InvalidState(
            "the app was opened on an event loop that is not running, as that of a session-scoped "
            "fixture is between tests: open it with a plain `with app:`, which serves every loop, "
            "or enter `async with app:` on the loop that makes this call"
        )


def _usable(database: Database) -> bool:
    """Not if its event loop ended without closing it, nor if it was inherited through a fork."""
    return not database.loop.is_closed() and database.pid == os.getpid()
