"""Takes requests to the database by the cheapest way that is right for them."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any

from queuety_async.dispatch.drafting import draft
from queuety_async.errors import InvalidJob, InvalidState
from queuety_async.inserts.batcher import suggesting_using
from queuety_async.inserts.draft import Draft
from queuety_async.inserts.enqueue import enqueue, missing_jobs, parents_of
from queuety_async.inserts.intake import Intake, NotOverlappable
from queuety_async.inserts.request import JobRequest
from queuety_async.inserts.spool import Spool
from queuety_async.runtime import Runtime
from queuety_async.runtime.context import CURRENT_JOB, PROCESS_JOB, JobContext, current_runtime
from queuety_async.runtime.deferred import Deferred
from queuety_async.runtime.runtime import check_may_block
from queuety_async.storage.drivers import finish, is_blocking
from queuety_async.storage.protocol import Access


class Dispatch[T](Deferred[T]):
    """A job, a batch or a chain."""

    connection: Any = None
    _is_single = False  # then it awaits only its insert, and needs no event loop of its own

    def blocking(self) -> T:
        """In place of `await`, for sync code. With a sync connection, the app need not be open."""
        self._used = True
        is_sync = self.connection is not None and is_blocking(self.connection)
        runtime = self.runtime = self.runtime or current_runtime(may_be_closed=is_sync)
        parent = _parent(runtime)
        connection = _connection(runtime, self.connection, parent)
        is_direct = self._is_single and connection is None
        if is_direct or is_blocking(connection) or (parent and parent.store_in_worker):
            check_may_block()
            return finish(self._once())
        return runtime.blocking(self._once)


def send(runtime: Runtime, request: JobRequest, connection: Any) -> Awaitable[list[int]]:
    parent = _parent(runtime)
    drafted = draft(runtime, request, parent)
    return _store(runtime, [drafted], _connection(runtime, connection, parent), parent)


async def send_many(
    runtime: Runtime, requests: Iterable[JobRequest], connection: Any, *, listed: bool
) -> list[int]:
    """`listed` says that the requests are few and at hand, so a transaction can wait for them."""
    parent = _parent(runtime)
    connection = _connection(runtime, connection, parent)
    intake = Intake(_drafts(runtime, requests, parent))
    if connection is None and parent and parent.store_in_worker:
        first = intake.all_if_few()
        return parent.store_in_worker(first or [d for chunk in intake.chunks() for d in chunk])
    database = None if connection is not None else runtime.databases.get(asyncio.get_running_loop())
    if listed and database is not None and intake.is_long_and_plain():
        with suppress(NotOverlappable):
            return await database.inserts.store_in_parts(intake.plain_parts())
    if (drafts := intake.all_if_few()) is not None:
        return await _store(runtime, drafts, connection, parent) if drafts else []
    with closing(Spool()) as spool:
        for chunk in intake.chunks():
            spool.add(chunk)
            await asyncio.sleep(0)
        known = await _known(runtime, connection, spool.parents)
        with suggesting_using():
            return await runtime.transact(connection, partial(spool.enqueue, known=known))


def _parent(runtime: Runtime) -> JobContext | None:
    parent = CURRENT_JOB.get() or PROCESS_JOB[0]
    if parent is not None and parent.in_workflow:
        raise InvalidState(
            "a workflow is replayed, so a dispatch inside it would be repeated: "
            "use `await self.run(job)` or `self.run_all(jobs)`, or dispatch in a `self.step()`"
        )
    return parent if parent is not None and parent.runtime is runtime else None


def _connection(runtime: Runtime, given: Any, parent: JobContext | None) -> Any:
    """Return the application's connection that a dispatch is to use, if any."""
    if given is not None or (given := parent and parent.connection) is not None:
        return given
    if runtime.framework is None or asyncio._get_running_loop() in runtime.databases:
        return None
    return runtime.framework.connection


def _drafts(
    runtime: Runtime, requests: Iterable[JobRequest], parent: JobContext | None
) -> Iterator[Draft]:
    position = 0
    try:
        for request in requests:
            yield draft(runtime, request, parent)
            position += 1
    except InvalidJob as error:
        raise InvalidJob(f"item {position}: {error}") from error.__cause__


def _store(
    runtime: Runtime, drafts: list[Draft], connection: Any, parent: JobContext | None
) -> Awaitable[list[int]]:
    if connection is not None or (parent and parent.store_in_worker):
        return _store_elsewhere(runtime, drafts, connection, parent)
    if (loop := asyncio._get_running_loop()) is None:
        return _store_blocking(runtime, drafts)
    if (database := runtime.databases.get(loop)) is not None:
        return database.inserts.store(drafts)
    return runtime.call(lambda database: database.inserts.store(drafts))


async def _store_blocking(runtime: Runtime, drafts: list[Draft]) -> list[int]:
    return runtime.store_blocking(drafts)


async def _store_elsewhere(
    runtime: Runtime, drafts: list[Draft], connection: Any, parent: JobContext | None
) -> list[int]:
    if connection is None and parent and parent.store_in_worker:
        return parent.store_in_worker(drafts)
    if all(draft.is_bare_insert for draft in drafts):
        jobs = [draft.job for draft in drafts]
        return await runtime.transact(connection, lambda tx: tx.insert(jobs), Access.INSERTS_ONCE)
    known = await _known(runtime, connection, parents_of(drafts))
    return await runtime.transact(connection, partial(enqueue, drafts=drafts, known=known))


async def _known(runtime: Runtime, connection: Any, parents: set[int]) -> set[int]:
    """Find the committed parents. In the caller's transaction, that could fail to serialise."""
    if not parents or connection is None or not runtime.is_open:
        return set()
    if runtime.database.storage.single_writer:
        return set()
    find = partial(runtime.call, lambda db: db.read(partial(missing_jobs, ids=parents)))
    return parents - (await find() if asyncio._get_running_loop() else runtime.blocking(find))
