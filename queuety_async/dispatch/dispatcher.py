"""Takes orders to the database by the cheapest way that is right for them."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from typing import TYPE_CHECKING, Any

from queuety_async.dispatch.draft import Draft, draft
from queuety_async.dispatch.enqueue import enqueue
from queuety_async.dispatch.intake import Intake, NotOverlappable
from queuety_async.dispatch.order import Order
from queuety_async.dispatch.pending import PendingJob
from queuety_async.dispatch.spool import Spool
from queuety_async.errors import InvalidJob, InvalidState
from queuety_async.jobs.context import CURRENT_JOB
from queuety_async.jobs.middleware import Middleware
from queuety_async.jobs.running import RunningJob

if TYPE_CHECKING:
    from queuety_async.runtime import Database, Runtime


class Dispatcher:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._hooks = [
            layer.dispatching
            for layer in runtime.middleware
            if type(layer).dispatching is not Middleware.dispatching
        ]

    def send(self, order: Order, connection: Any) -> Awaitable[list[int]]:
        if self._hooks:
            return self._send_hooked(order, connection)
        parent = self._parent()
        drafted = draft(self._runtime, order, parent)
        return self._store([drafted], connection or (parent and parent.connection))

    async def send_many(
        self, orders: Iterable[Order], connection: Any, *, listed: bool
    ) -> list[int]:
        """`listed` says that the orders are few and at hand, so a transaction can wait for them."""
        parent = self._parent()
        connection = connection or (parent and parent.connection)
        with ExitStack() as hooks:
            intake = Intake(self._drafts(orders, parent, hooks))
            database = self._own_database(connection) if listed else None
            if database is not None and intake.is_long_and_plain():
                with suppress(NotOverlappable):
                    return await database.outbox.store_in_parts(intake.plain_parts())
            if (drafts := intake.all_if_few()) is not None:
                return await self._store(drafts, connection) if drafts else []
            with closing(Spool()) as spool:
                for chunk in intake.chunks():
                    spool.add(chunk)
                    await asyncio.sleep(0)
                ids = await self._runtime.transact(connection, spool.enqueue)
                if self._runtime.rehearsal:
                    self._runtime.rehearsal.record((d for part in spool for d in part), ids)
                return ids

    def draft(self, order: Order, parent: RunningJob | None, hooks: ExitStack) -> Draft:
        if self._hooks:
            given, order.meta = order.meta, None
            pending: PendingJob[int] = PendingJob(order, self._runtime)
            pending._used = True
            for hook in self._hooks:
                if isinstance(around := hook(pending), AbstractContextManager):
                    hooks.enter_context(around)
            order.meta = (order.meta or {}) | (given or {})
        return draft(self._runtime, order, parent)

    def _parent(self) -> RunningJob | None:
        parent = CURRENT_JOB.get()
        if parent is not None and parent.in_workflow:
            raise InvalidState(
                "a workflow is replayed, so a dispatch inside it would be repeated: "
                "use `await self.run(job)` or `self.run_all(jobs)`"
            )
        return parent if parent is not None and parent.runtime is self._runtime else None

    def _drafts(
        self, orders: Iterable[Order], parent: RunningJob | None, hooks: ExitStack
    ) -> Iterator[Draft]:
        runtime, hooked, position = self._runtime, bool(self._hooks), 0
        try:
            for order in orders:
                yield self.draft(order, parent, hooks) if hooked else draft(runtime, order, parent)
                position += 1
        except InvalidJob as error:
            raise InvalidJob(f"item {position}: {error}") from error.__cause__

    def _own_database(self, connection: Any) -> "Database | None":
        """This event loop's database, if the jobs can go straight to it."""
        if connection is not None or self._runtime.rehearsal:
            return None
        return self._runtime.databases.get(asyncio.get_running_loop())

    async def _send_hooked(self, order: Order, connection: Any) -> list[int]:
        parent = self._parent()
        with ExitStack() as hooks:
            drafted = self.draft(order, parent, hooks)
            return await self._store([drafted], connection or (parent and parent.connection))

    def _store(self, drafts: list[Draft], connection: Any) -> Awaitable[list[int]]:
        if (database := self._own_database(connection)) is not None:
            return database.outbox.store(drafts)
        return self._store_elsewhere(drafts, connection)

    async def _store_elsewhere(self, drafts: list[Draft], connection: Any) -> list[int]:
        """In the caller's transaction, on another event loop, or under `app.testing()`."""
        runtime = self._runtime
        if connection is not None:
            ids = await runtime.transact(connection, lambda tx: enqueue(tx, drafts))
        else:
            ids = await runtime.call(lambda database: database.outbox.store(drafts))
        if runtime.rehearsal:
            runtime.rehearsal.record(drafts, ids)
        return ids
