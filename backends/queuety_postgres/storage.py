"""The storage protocol on Postgres: how each kind of call gets its connection and its commit."""

import asyncio
import time
import zlib
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import Any

import asyncpg
import msgspec

from queuety_async.errors import Contended, InvalidState, QueuetyError, StorageDown
from queuety_async.settings import Settings
from queuety_async.storage.jobs import Admissions, Checkpoint, Claim, Exchanged, NewJob
from queuety_async.storage.loop_thread import LoopThread
from queuety_async.storage.protocol import ANYTHING, Access, Listener, Mutex, Procedure, Transaction
from queuety_async.storage.toolkit import (
    OLDEST_WORKER_VERSION,
    check_no_old_workers,
    read_migrations,
    topics_of,
)
from queuety_postgres.commits import CommitWatcher
from queuety_postgres.connector import Connector
from queuety_postgres.exchange import exchange
from queuety_postgres.inserts import insert_jobs
from queuety_postgres.joining import join, join_blocking
from queuety_postgres.pool import Pool
from queuety_postgres.session import DRIVER_ERRORS, Session, in_schema
from queuety_postgres.shortage import Shortage
from queuety_postgres.transaction import PostgresTransaction
from queuety_postgres.transitions import IDLE_TIMEOUT
from queuety_postgres.wakeups import Wakeups

# Plans are pinned to the indexes, since a queue's statistics are always out of date.
_PINS = f"""
set local enable_seqscan = off; set local enable_bitmapscan = off; set local enable_sort = off;
set local jit = off; set local plan_cache_mode = force_generic_plan;
set local lock_timeout = '1s'; {IDLE_TIMEOUT}"""
_BEGIN_READ = f"begin isolation level repeatable read read only; {_PINS}"
# The shared lock only marks the transaction as ours. A row that stays locked for longer than the
# timeout is held by something slow, and the rest of a batch must not wait for that.
_BEGIN_WRITE = f"""
begin isolation level read committed; {_PINS};
select pg_advisory_xact_lock_shared({{marker}}, {{schema}}){{mutex}};
set local lock_timeout = '50ms'"""

_NO_TIMEOUTS = "set local statement_timeout = 0; set local lock_timeout = 0"

_CHECKPOINT = "select queuety.checkpoint($1::text::json)"
_RENEW = "select queuety.renew($1, $2, $3)"
# The server's idle timeout does not run while it waits for the rest of a statement.
_END_ABANDONED = """
select pg_terminate_backend(pid) from pg_locks join pg_stat_activity using (pid)
where locktype = 'advisory' and (classid, objid, objsubid) = ($1, $2, 2) and granted
    and datname = current_database() and usename = current_user
    and wait_event_type = 'Client' and state_change < now() - interval '5s'"""

_LIVE_WORKERS = "select host, pid from queuety.workers, queuety.clock where expires_at > now"
_OLDEST_SUPPORTED = "select max(coalesce(oldest_supported, version)) from queuety.migrations"

_WRITING, _MIGRATING, _MUTEXES = 0x71756503, 0x71756502, 0x71756510  # advisory lock classes


class PostgresStorage:
    lanes = 2  # while the server works on one exchange, Python runs the jobs of the other
    single_writer = False

    def __init__(self, settings: Settings, shortage: Shortage | None = None) -> None:
        self._settings = settings
        self._shortage = shortage = shortage or Shortage()
        connector = Connector(settings)
        pool = partial(Pool, connector, shortage, settings.database_deadline)
        # Single statements go from the caller's loop. Transactions go from the thread's, or a
        # handler that blocks would keep their locks held.
        direct = max(settings.pool_size * 2 // 5, 1)
        self._pool = pool(direct)
        self._thread = LoopThread("queuety-postgres")
        self._thread_pool = pool(max(settings.pool_size - direct, 1))
        # Apart, so that handlers cannot starve the queue, nor anything the heartbeat.
        self._handlers_pool = pool(settings.pool_size, for_handlers=True)
        self._lease_pool = pool(1, is_reserved=True)
        self._wakeups = Wakeups(connector, shortage, self._pool, settings)
        self._commits = CommitWatcher(self._thread, self._thread_pool)
        self._lock_key = key = zlib.crc32(settings.schema.encode()) >> 1
        self._begin_write = {
            mutex: _BEGIN_WRITE.format(
                marker=_WRITING,
                schema=key,
                mutex=f", pg_advisory_xact_lock({_MUTEXES + mutex}, {key})" if mutex else "",
            )
            for mutex in (None, *Mutex)
        }
        self._next_search = 0.0
        self._is_open = self._closed = False

    def sibling(self) -> PostgresStorage:
        return PostgresStorage(self._settings, self._shortage)

    async def close(self) -> None:
        async def close_threads_pool() -> None:
            try:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._commits.check(), 1)
            finally:
                await self._thread_pool.close()

        self._is_open, self._closed = False, True
        try:
            await self._wakeups.close()
            if self._thread.is_started:
                await self._thread.run(close_threads_pool())
        finally:
            pools = self._pool, self._handlers_pool, self._lease_pool
            stopped = asyncio.wrap_future(self._thread.stop())
            await asyncio.gather(*(pool.close() for pool in pools), stopped)
            self._thread.join()

    async def schema_version(self) -> int:
        self._is_open = True  # it is the first thing that an app asks as it opens
        return await self._pool.run(_schema_version)

    async def oldest_supported(self) -> int:
        return int(await self._pool.run(lambda session: session.value(_OLDEST_SUPPORTED)))

    def migrations(self) -> list[str]:
        scripts = read_migrations("queuety_postgres")
        return [in_schema(script, self._settings.schema) for script in scripts]

    async def migrate(self) -> int:
        # Outside `Pool.run`: a migration, or the wait for another's, may rightly take long.
        session = await self._pool.acquire()
        try:
            lock = f"select pg_advisory_xact_lock({_MIGRATING}, {self._lock_key})"
            await session.script(f"begin isolation level read committed; {_NO_TIMEOUTS}; {lock}")
            found = await _schema_version(session)
            if 0 < found < OLDEST_WORKER_VERSION:
                check_no_old_workers([tuple(row) for row in await session.fetch(_LIVE_WORKERS)])
            missing = self.migrations()[found:]
            for script in missing:
                await session.connection.execute(script)
            await session.script("commit")
        except DRIVER_ERRORS as error:
            raise self._pool.translate(error, session) from None
        finally:
            session.connection.terminate()
            self._pool.release(session)
        return len(missing)

    async def enqueue(self, jobs: Sequence[NewJob]) -> list[int]:
        topics = topics_of(jobs)
        notifies = self._wakeups.may_notify_now()
        messages = [f"{self._wakeups.sender} {topic}" for topic in topics] if notifies else []

        async def insert(session: Session) -> list[int]:
            session.committing = True
            return (await insert_jobs(session, jobs, messages))[0]

        ids = await self._pool.run(insert)
        self._wakeups.committed(topics, notified=notifies)
        return ids

    def try_enqueue(self, jobs: Sequence[NewJob]) -> None:
        return None  # asyncpg's connections need their event loop

    async def enqueue_parts(self, parts: Iterable[Sequence[NewJob]]) -> list[int]:
        async def insert_all(transaction: Transaction) -> list[int]:
            ids: list[int] = []
            remaining = iter(parts)
            part = next(remaining, None)
            while part is not None:
                inserting = asyncio.create_task(transaction.insert(part))
                try:
                    await asyncio.sleep(0)  # so that it is sent
                    part = next(remaining, None)
                finally:
                    ids += await inserting
            return ids

        # On the caller's loop, which makes the parts. Inserts lock nothing that others need.
        ids, topics = await _transact(self._pool, self._begin_write[None], insert_all)
        self._wakeups.committed(topics)
        return ids

    async def exchange(
        self,
        completed: Mapping[int, str | None],
        claim: Claim,
        admissions: Admissions | None = None,
    ) -> Exchanged:
        try:
            return await self._pool.run(
                lambda session: exchange(session, completed, claim, admissions)
            )
        except Contended:
            await self._end_abandoned()
            raise

    async def checkpoint(self, steps: Sequence[Checkpoint]) -> Collection[int]:
        batch = msgspec.json.encode(steps).decode()

        async def record(session: Session) -> list[int]:
            session.committing = True
            recorded: list[int] = await session.value(_CHECKPOINT, batch)
            return recorded

        try:
            return await self._pool.run(record)
        except Contended:
            await self._end_abandoned()
            raise

    async def renew(self, worker_id: int, duration: float, trouble: str | None = None) -> bool:
        async def extend(session: Session) -> bool:
            try:
                return bool(await session.value(_RENEW, worker_id, duration, trouble))
            except asyncpg.LockNotAvailableError:
                raise StorageDown("another transaction has locked the table of workers") from None

        return await self._lease_pool.run(extend)

    async def read[T](self, procedure: Procedure[T]) -> T:
        return await self._on_the_thread(_BEGIN_READ, procedure)

    async def write[T](self, procedure: Procedure[T], mutex: Mutex | None = None) -> T:
        try:
            return await self._on_the_thread(self._begin_write[mutex], procedure)
        except Contended:
            await self._end_abandoned()
            raise

    async def join[T](self, connection: Any, procedure: Procedure[T]) -> T:
        return await join(connection, procedure, self._settings.schema, self._commits)

    def join_blocking[T](self, connection: Any, procedure: Procedure[T], access: Access) -> T:
        commits = self._commits if self._is_open else None
        return join_blocking(connection, procedure, access, self._settings.schema, commits)

    @asynccontextmanager
    async def begin(self) -> AsyncIterator[Any]:
        session = None
        while session is None:
            # The handler's timeout bounds this wait for other handlers to finish.
            with suppress(Contended):
                session = await self._handlers_pool.acquire()
        try:
            async with session.connection.transaction():
                yield session.connection
            with suppress(*DRIVER_ERRORS):
                await session.connection.reset()
        except BaseException:
            self._handlers_pool.cancel(session)
            raise
        finally:
            self._handlers_pool.release(session)

    def listen(self, listener: Listener) -> AbstractAsyncContextManager[None]:
        return self._wakeups.listen(listener)

    async def advance(self, seconds: float) -> None:
        shift = "update queuety.clock_shift set seconds = seconds + $1"
        await self._pool.run(lambda session: session.fetch(shift, seconds))
        self._wakeups.committed([ANYTHING])

    async def _on_the_thread[T](self, begin: str, procedure: Procedure[T]) -> T:
        if self._closed:
            raise InvalidState("the app has been closed")
        result, topics = await self._thread.run(_transact(self._thread_pool, begin, procedure))
        self._wakeups.committed(topics)
        return result

    async def _end_abandoned(self) -> None:
        if (now := time.monotonic()) >= self._next_search:
            self._next_search = now + 1
            await self._pool.run(lambda s: s.fetch(_END_ABANDONED, _WRITING, self._lock_key))


async def _transact[T](pool: Pool, begin: str, procedure: Procedure[T]) -> tuple[T, set[str]]:
    async def run(session: Session) -> tuple[T, set[str]]:
        transaction = PostgresTransaction(session)
        try:
            await session.script(begin)
            result = await procedure(transaction)
            await session.flush()
        except QueuetyError, asyncpg.LockNotAvailableError:
            await session.rollback()  # anything else costs the connection
            raise
        session.committing = begin is not _BEGIN_READ
        await session.script("commit")
        return result, transaction.topics

    return await pool.run(run)


async def _schema_version(session: Session) -> int:
    exists = "select exists (select from pg_tables where schemaname = $1 and tablename = $2)"
    if not await session.value(exists, session.schema, "migrations"):
        return 0
    return int(await session.value("select coalesce(max(version), 0) from queuety.migrations"))
