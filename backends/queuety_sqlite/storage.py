"""The storage protocol on SQLite: how each kind of call gets its connection and its commit."""

import asyncio
import sqlite3
import time
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, nullcontext
from functools import partial
from typing import Any

import aiosqlite

from queuety_async.errors import ConfigurationError, InvalidJob, InvalidState
from queuety_async.settings import Settings
from queuety_async.storage.drivers import async_driver, blocking_driver, finish, wrong_driver
from queuety_async.storage.jobs import Admissions, Checkpoint, Claim, Exchanged, NewJob
from queuety_async.storage.protocol import ANYTHING, Access, Listener, Mutex, Procedure
from queuety_async.storage.toolkit import (
    OLDEST_WORKER_VERSION,
    check_no_old_workers,
    read_migrations,
    split_statements,
)
from queuety_sqlite.connection import (
    BEGIN_WRITE,
    LOCK_WAIT,
    Connection,
    is_busy,
    joining,
    on_its_thread,
)
from queuety_sqlite.exchange import Exchange
from queuety_sqlite.inserts import IndexBehind, Inserts
from queuety_sqlite.lines import Lines
from queuety_sqlite.location import parse_location
from queuety_sqlite.queries import Queries
from queuety_sqlite.session import Session
from queuety_sqlite.steps import checkpoint
from queuety_sqlite.transitions import Transitions
from queuety_sqlite.wakeups import Wakeups

_OLDEST_SQLITE = (3, 38)  # JSON functions built in
_MIGRATION_WAIT = 600
_DRIVERS = "aiosqlite's or sqlite3's"
_LIVE_WORKERS = """
select host, pid from queuety_workers, queuety_state where expires_at > ? + clock_shift"""
_OLDEST_SUPPORTED = "select max(coalesce(oldest_supported, version)) from queuety_migrations"
_RENEW = """
update queuety_workers set seen_at = ?2, expires_at = ?2 + ?3, trouble = ?4
where id = ?1 returning id"""


class SqliteTransaction(Inserts, Exchange, Transitions, Lines, Queries):
    """The statements of a procedure, on one session."""


class SqliteStorage:
    lanes = 1
    single_writer = True

    def __init__(self, settings: Settings) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise ConfigurationError(f"SQLite {sqlite3.sqlite_version} is too old: 3.38 is needed")
        self._settings = settings
        self._location = parse_location(settings.database_url or "")
        self._wakeups = Wakeups()
        # A reader of its own, so that looking never queues behind a wait for the write lock.
        self._connections: dict[str, Connection] = {}
        self._opening = asyncio.Lock()
        self._handlers_lock = asyncio.Lock()
        self._closed = False

    def sibling(self) -> SqliteStorage:
        sibling = SqliteStorage(self._settings)
        sibling._location = self._location
        return sibling

    async def close(self) -> None:
        self._closed = True
        async with self._opening:
            while self._connections:
                await self._connections.popitem()[1].close()

    async def schema_version(self) -> int:
        if self._location.path is not None and not self._location.path.exists():
            return 0
        # Not one of the usual connections: they would switch a stranger's file to WAL.
        async with Connection(self._location) as connection:
            assert isinstance(connection, Connection)
            return await connection.call(_schema_version)

    async def oldest_supported(self) -> int:
        rows = await self._transact(
            "reader", "begin", lambda tx: tx.session.fetch(_OLDEST_SUPPORTED)
        )
        return int(rows[0][0])

    def migrations(self) -> list[str]:
        return read_migrations("queuety_sqlite")

    async def migrate(self) -> int:
        def apply_missing(database: sqlite3.Connection) -> int:
            database.execute("begin immediate")
            if 0 < (found := _schema_version(database)) < OLDEST_WORKER_VERSION:
                check_no_old_workers(database.execute(_LIVE_WORKERS, [time.time()]).fetchall())
            missing = self.migrations()[found:]
            # One by one, because `executescript` would commit first and give up the lock.
            for statement in split_statements("".join(missing)):
                database.execute(statement)
            database.commit()
            return len(missing)

        wait = _MIGRATION_WAIT if await self.schema_version() else LOCK_WAIT
        return await (await self._connection("writer")).call(apply_missing, wait)

    async def enqueue(self, jobs: Sequence[NewJob]) -> list[int]:
        return await self.write(lambda transaction: transaction.insert(jobs))

    def try_enqueue(self, jobs: Sequence[NewJob]) -> list[int] | None:
        writer = self._connections.get("writer")
        insert = partial(_run, lambda transaction: transaction.insert(jobs))
        if writer is None or (written := writer.try_writing_here(insert)) is None:
            return None
        self._wakeups.committed_elsewhere(written[1])
        return written[0]

    async def enqueue_parts(self, parts: Iterable[Sequence[NewJob]]) -> list[int]:
        return await self.enqueue([job for part in parts for job in part])  # holds the lock least

    async def exchange(
        self,
        completed: Mapping[int, str | None],
        claim: Claim,
        admissions: Admissions | None = None,
    ) -> Exchanged:
        answer = await self.write(lambda tx: tx.exchange(completed, claim, admissions))
        if (completed or answer.claimed) and len(answer.claimed) < claim.limit:
            self._wakeups.expect_more()
        return answer

    async def checkpoint(self, steps: Sequence[Checkpoint]) -> Collection[int]:
        return await self.write(lambda transaction: checkpoint(transaction.session, steps))

    async def renew(self, worker_id: int, duration: float, trouble: str | None = None) -> bool:
        async def extend(transaction: SqliteTransaction) -> bool:
            now = await transaction.now()
            return bool(await transaction.session.fetch(_RENEW, worker_id, now, duration, trouble))

        return await self.write(extend)

    async def read[T](self, procedure: Procedure[T]) -> T:
        return await self._transact("reader", "begin", procedure)

    async def write[T](
        self, procedure: Callable[[SqliteTransaction], Awaitable[T]], mutex: Mutex | None = None
    ) -> T:
        while True:  # writers take turns as it is
            try:
                return await self._transact("writer", BEGIN_WRITE, procedure)
            except IndexBehind:
                while not await self.write(SqliteTransaction.index_new_jobs):
                    pass

    async def join[T](self, connection: Any, procedure: Procedure[T]) -> T:
        driver, _ = await async_driver(connection)
        if not isinstance(driver, aiosqlite.Connection):
            raise wrong_driver("SQLite", _DRIVERS, driver)
        is_ours = driver is self._connections.get("handlers")
        run = partial(self._join, procedure=procedure, access=Access.WRITES, is_ours=is_ours)
        return await on_its_thread(driver, run)

    def join_blocking[T](self, connection: Any, procedure: Procedure[T], access: Access) -> T:
        driver, owners_care = blocking_driver(connection)
        if not isinstance(driver, sqlite3.Connection):
            raise wrong_driver("SQLite", _DRIVERS, driver)
        with owners_care:
            return self._join(driver, procedure, access, is_ours=False)

    @asynccontextmanager
    async def begin(self) -> AsyncIterator[Any]:
        async with self._handlers_lock:
            connection = await self._connection("handlers")
            connection.row_factory = None  # whatever the last handler set
            try:
                # The handler's timeout bounds this wait.
                while not await _begin_unless_busy(connection):
                    await asyncio.sleep(0.001)
                yield connection
                await connection.commit()
            finally:
                await connection.rollback()  # also undoes a BEGIN that was cancelled on its way

    def listen(self, listener: Listener) -> AbstractAsyncContextManager[None]:
        return self._wakeups.listen(lambda: self._connection("writer"), listener)

    async def advance(self, seconds: float) -> None:
        shift = "update queuety_state set clock_shift = clock_shift + ?"
        await self.write(lambda transaction: transaction.session.fetch(shift, seconds))
        self._wakeups.committed([ANYTHING])

    async def _transact[T](
        self, role: str, begin: str, procedure: Callable[[SqliteTransaction], Awaitable[T]]
    ) -> T:
        connection = self._connections.get(role) or await self._connection(role)
        result, topics = await connection.transact(begin, partial(_run, procedure))
        self._wakeups.committed(topics)
        return result

    def _join[T](
        self, database: sqlite3.Connection, procedure: Procedure[T], access: Access, is_ours: bool
    ) -> T:
        with closing(Session(database)) as session:
            if not is_ours:
                self._check_same_file(session)
            with nullcontext() if access is Access.READS else joining(database):
                return finish(procedure(SqliteTransaction(session)))

    def _check_same_file(self, session: Session) -> None:
        files = [file for _, _, file in session.rows("pragma database_list").fetchall() if file]
        ours = self._location.path
        if str(ours) not in files and not (
            ours and ours.exists() and any(map(ours.samefile, files))
        ):
            raise InvalidJob(f"this connection is not to {self._location}, which has the queue")

    async def _connection(self, role: str) -> Connection:
        async with self._opening:
            if self._closed:
                raise InvalidState("the app has been closed")
            if role not in self._connections:
                connection = Connection(self._location)
                await connection
                try:
                    await connection.configure()
                except BaseException:
                    await connection.close()
                    raise
                self._connections[role] = connection
            return self._connections[role]


def _run[T](
    procedure: Callable[[SqliteTransaction], Awaitable[T]], database: sqlite3.Connection
) -> tuple[T, set[str]]:
    """Return the procedure's answer, and the topics to announce once it is committed."""
    with closing(Session(database)) as session:
        transaction = SqliteTransaction(session)
        transaction.may_restart = True
        return finish(procedure(transaction)), transaction.topics


def _schema_version(database: sqlite3.Connection) -> int:
    if not database.execute("pragma table_info(queuety_migrations)").fetchall():
        return 0
    return int(database.execute("select max(version) from queuety_migrations").fetchone()[0] or 0)


async def _begin_unless_busy(connection: Connection) -> bool:
    try:
        await connection.execute_fetchall("begin immediate")
    except sqlite3.OperationalError as error:
        if not is_busy(error):
            raise
        return False
    return True
