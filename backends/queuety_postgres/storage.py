"""The storage protocol on Postgres: how each kind of call gets its connection and its commit."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

import asyncpg

from queuety_async.errors import Contended, InvalidJob, QueuetyError
from queuety_async.settings import Settings
from queuety_async.storage.jobs import Claim, ClaimedJob, Exchanged, NewJob
from queuety_async.storage.protocol import ANYTHING, Listener, Procedure, T, Transaction
from queuety_async.storage.toolkit import driver_connection, read_migrations, topics_of
from queuety_postgres.address import parse_address
from queuety_postgres.inserts import Inserts, insert_jobs
from queuety_postgres.pool import DRIVER_ERRORS, MISSING_SCHEMA, Pool
from queuety_postgres.queries import Queries
from queuety_postgres.session import Row, Session, in_schema
from queuety_postgres.transitions import IDLE_TIMEOUT, Transitions
from queuety_postgres.wakeups import Wakeups, notify

# Plans are pinned to the indexes, since a queue's statistics are always out of date.
_PINS = f"""
set local enable_seqscan = off; set local enable_bitmapscan = off; set local enable_sort = off;
set local jit = off; set local plan_cache_mode = force_generic_plan;
set local lock_timeout = '1s'; {IDLE_TIMEOUT}"""
_BEGIN_READ = f"begin isolation level repeatable read read only; {_PINS}"
_BEGIN_WRITE = f"begin isolation level read committed; {_PINS}"

_EXCHANGE = """
select * from queuety.exchange($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)"""
_RENEW = """
update queuety.workers set seen_at = now, expires_at = now + $2 from queuety.clock
where id = $1 returning id"""
# The server's idle timeout does not run while it waits for the rest of a statement.
_END_ABANDONED = """
select pg_terminate_backend(pid) from pg_locks join pg_stat_activity using (pid)
where locktype = 'advisory' and (classid, objid, objsubid) = ($1, $2, 2) and granted
    and datname = current_database() and usename = current_user
    and wait_event_type = 'Client' and state_change < now() - interval '5s'"""

_COORDINATING, _MIGRATING = 0x71756501, 0x71756502  # advisory lock classes


class PostgresTransaction(Inserts, Transitions, Queries):
    """The statements of a procedure, on one session."""


class PostgresStorage:
    lanes = 2  # while the server works on one exchange, Python runs the jobs of the other
    single_writer = False

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        address = parse_address(settings.database_url or "")
        self._pool = Pool(address, settings)
        self._handlers_pool = Pool(address, settings)  # apart, so handlers cannot starve the queue
        self._wakeups = Wakeups(self._pool, settings)
        self._lock_key = zlib.crc32(settings.schema.encode()) >> 1
        lock = f"select pg_advisory_xact_lock({{}}, {self._lock_key})"
        self._begin_coordinating = f"{_BEGIN_WRITE}; {lock.format(_COORDINATING)}"
        self._begin_migrating = f"begin isolation level read committed; {lock.format(_MIGRATING)}"

    def sibling(self) -> "PostgresStorage":
        return PostgresStorage(self._settings)

    async def close(self) -> None:
        try:
            await self._wakeups.close()
        finally:
            self._pool.close()
            self._handlers_pool.close()

    async def schema_version(self) -> int:
        return await self._pool.run(_schema_version)

    def migrations(self) -> list[str]:
        scripts = read_migrations("queuety_postgres")
        return [in_schema(script, self._settings.schema) for script in scripts]

    async def migrate(self) -> int:
        # Outside `Pool.run`: a migration, or the wait for another's, may rightly take long.
        session = await self._pool.acquire()
        try:
            await session.script(self._begin_migrating)
            missing = self.migrations()[await _schema_version(session) :]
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
        notifies = self._wakeups.take_turn()
        messages = [f"{self._wakeups.sender} {topic}" for topic in topics] if notifies else []

        async def insert(session: Session) -> list[int]:
            session.committing = True
            return await insert_jobs(session, jobs, messages)

        ids = await self._pool.run(insert)
        self._wakeups.committed(topics, notified=notifies)
        return ids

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

        return await self.write(insert_all)

    async def exchange(self, completed: Mapping[int, str | None], claim: Claim) -> Exchanged:
        results = list(completed.values())

        async def call(session: Session) -> list[Row]:
            session.committing = True
            return await session.fetch(
                _EXCHANGE,
                list(completed),
                results if any(results) else None,
                claim.worker_id,
                claim.epoch,
                claim.token,
                claim.limit,
                claim.queues,
                claim.plain,
                claim.budgeted,
                claim.avoid,
                claim.max_crashes,
                *(claim.bookmark or (None, None, None)),
            )

        rows = await self._pool.run(call)
        refused = [row[0] for row in rows if row[1] is None]
        return Exchanged(refused, [ClaimedJob(*row) for row in rows[len(refused) :]])

    async def renew(self, worker_id: int, duration: float) -> bool:
        return bool(await self._pool.run(lambda s: s.fetch(_RENEW, worker_id, duration)))

    async def read(self, procedure: Procedure[T]) -> T:
        return await self._transact(_BEGIN_READ, procedure)

    async def write(self, procedure: Procedure[T]) -> T:
        return await self._transact(_BEGIN_WRITE, procedure)

    async def coordinate(self, procedure: Procedure[T]) -> T:
        try:
            return await self._transact(self._begin_coordinating, procedure)
        except Contended:
            await self._pool.run(lambda s: s.fetch(_END_ABANDONED, _COORDINATING, self._lock_key))
            raise

    async def join(self, connection: Any, procedure: Procedure[T]) -> T:
        driver, wrapper = await driver_connection(connection)
        if not isinstance(driver, asyncpg.Connection):
            raise InvalidJob(
                "the queue is in Postgres, so it needs a connection of asyncpg's, or an async "
                f"SQLAlchemy one over asyncpg; this is {type(driver).__module__}."
                f"{type(driver).__name__}"
            )
        if wrapper is not None and not driver.is_in_transaction():
            await wrapper.exec_driver_sql("select 1")  # SQLAlchemy begins at its first statement
        if not driver.is_in_transaction():
            async with driver.transaction():
                return await self.join(driver, procedure)
        transaction = PostgresTransaction(Session(driver, self._settings.schema), stays_open=True)
        try:
            result = await procedure(transaction)
        except MISSING_SCHEMA:
            raise InvalidJob("this connection is not to the database that has the queue") from None
        if transaction.topics:
            await notify(transaction.session, transaction.topics)
        return result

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
            session.connection.terminate()
            raise
        finally:
            self._handlers_pool.release(session)

    def listen(self, listener: Listener) -> AbstractAsyncContextManager[None]:
        return self._wakeups.listen(listener)

    async def advance(self, seconds: float) -> None:
        shift = "update queuety.clock_shift set seconds = seconds + $1"
        await self._pool.run(lambda session: session.fetch(shift, seconds))
        self._wakeups.committed([ANYTHING])

    async def _transact(self, begin: str, procedure: Procedure[T]) -> T:
        async def run(session: Session) -> tuple[T, set[str]]:
            transaction = PostgresTransaction(session)
            try:
                await session.script(begin)
                result = await procedure(transaction)
            except (QueuetyError, asyncpg.LockNotAvailableError):
                await session.script("rollback")  # anything else costs the connection
                raise
            session.committing = begin is not _BEGIN_READ
            await session.script("commit")
            return result, transaction.topics

        result, topics = await self._pool.run(run)
        self._wakeups.committed(topics)
        return result


async def _schema_version(session: Session) -> int:
    exists = "select exists (select from pg_tables where schemaname = $1 and tablename = $2)"
    if not await session.value(exists, session.schema, "migrations"):
        return 0
    return int(await session.value("select coalesce(max(version), 0) from queuety.migrations"))
