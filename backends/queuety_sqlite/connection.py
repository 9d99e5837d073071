"""An aiosqlite connection that runs a whole transaction in one trip to its thread.

With a trip for each statement, a blocked event loop would hold the database's write lock.
"""

import queue
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import aiosqlite

from queuety_async.errors import SchemaError, StorageDown, WriteLocked
from queuety_async.storage.drivers import NO_QUEUE
from queuety_sqlite.checkpoints import Checkpoints, has_wal_reset_bug, sync_fully
from queuety_sqlite.location import Location

BEGIN_WRITE = "begin immediate"
LOCK_WAIT = 5.0
_LOCK_RETRY = 0.001  # SQLite's own busy handler backs off to 100 ms and starves under contention
_LONG_TRANSACTION = 0.02
_CACHE_KIB = 16_000  # claims from many queues and priorities come back to the same pages


class Connection(aiosqlite.Connection):
    def __init__(self, location: Location) -> None:
        super().__init__(lambda: database, iter_chunk_size=64)
        # Opened here, since aiosqlite does not wait for the thread of one that failed to open.
        database = connect(location)
        self.location = location
        self._database = database
        self._in_use = threading.Lock()
        self._is_closing = False
        self._data_version = 0
        self._rests_until = 0.0
        self._checkpoints = Checkpoints(location) if location.path and has_wal_reset_bug() else None
        # A daemon, as a script that never closes its app must still exit. The queue is made anew:
        # one whose class was imported before gevent's patches would block every greenlet.
        self._tx = queue.SimpleQueue()
        serve = partial(aiosqlite.core._connection_worker_thread, self._tx)
        self._thread = threading.Thread(target=serve, name="queuety-sqlite", daemon=True)

    async def close(self) -> None:
        self._is_closing = True
        if self._in_use.locked():
            await self.call(lambda _: None)  # another thread may be writing on it
        await super().close()
        self._thread.join()  # it has only to return, and must be gone before any fork

    async def configure(self) -> None:
        def set_pragmas(database: sqlite3.Connection) -> None:
            database.execute("pragma journal_mode = wal")
            sync_fully(database)
            database.execute("pragma temp_store = memory")
            database.execute(f"pragma cache_size = -{_CACHE_KIB}")
            database.execute(f"pragma journal_size_limit = {64 * 1024 * 1024}")
            if self._checkpoints is not None:
                self._checkpoints.take_over(database)

        await self.call(set_pragmas)

    async def call[T](self, work: Callable[[sqlite3.Connection], T], wait: float = LOCK_WAIT) -> T:
        """Run `work` on the thread, again and again while it finds the database locked."""
        return await on_its_thread(self, partial(self._persist, work, time.monotonic() + wait))

    async def transact[T](self, begin: str, work: Callable[[sqlite3.Connection], T]) -> T:
        return await self.call(partial(self._transaction, begin, work))

    def try_writing_here[T](self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        """Run a transaction on the calling thread, unless the connection or the file is busy."""
        if not self._in_use.acquire(blocking=False):
            return None
        try:
            if self._is_closing:
                return None
            return self._try(partial(self._transaction, BEGIN_WRITE, work), self._database)
        except WriteLocked:
            return None
        finally:
            self._in_use.release()

    def data_version(self) -> int:
        """For any thread. While a transaction is under way, the last answer stands."""
        if self._in_use.acquire(blocking=False):
            try:
                with suppress(sqlite3.DatabaseError):  # locked for a moment, most likely
                    (self._data_version,) = self._database.execute("pragma data_version").fetchone()
            finally:
                self._in_use.release()
        return self._data_version

    def _transaction[T](
        self, begin: str, work: Callable[[sqlite3.Connection], T], database: sqlite3.Connection
    ) -> T:
        if (pause := self._rests_until - time.monotonic()) > 0:
            time.sleep(pause)
        if self._checkpoints is not None and begin == BEGIN_WRITE:
            self._checkpoints.make_if_due(database)
        database.execute(begin)
        began = time.monotonic()
        result = work(database)
        database.commit()
        if (now := time.monotonic()) - began > _LONG_TRANSACTION:
            self._rests_until = now + 3 * _LOCK_RETRY  # or no other process would find a gap
        return result

    def _persist[T](
        self, work: Callable[[sqlite3.Connection], T], deadline: float, database: sqlite3.Connection
    ) -> T:
        while True:
            try:
                with self._in_use:
                    return self._try(work, database)
            except WriteLocked:
                if time.monotonic() > deadline:
                    raise
            time.sleep(_LOCK_RETRY)

    def _try[T](self, work: Callable[[sqlite3.Connection], T], database: sqlite3.Connection) -> T:
        """Run it once, and roll back whatever it has not committed."""
        try:
            try:
                return work(database)
            finally:
                if database.in_transaction:
                    database.rollback()
        except sqlite3.DatabaseError as error:
            raise translate(error, self.location) from None


async def on_its_thread[T](
    connection: aiosqlite.Connection, work: Callable[[sqlite3.Connection], T]
) -> T:
    result: T = await connection._execute(work, connection._conn)  # type: ignore[no-untyped-call]
    return result


@contextmanager
def joining(database: sqlite3.Connection) -> Iterator[None]:
    """Write in an application's transaction, which is begun if need be and left for it to end."""
    autocommits = database.autocommit is True or database.isolation_level is None
    is_ours_to_end = autocommits and not database.in_transaction
    if not database.in_transaction:
        database.execute(BEGIN_WRITE)
    try:
        _take_write_lock(database)
        yield
        if is_ours_to_end:
            database.execute("commit")
    finally:
        if is_ours_to_end and database.in_transaction:
            database.execute("rollback")


def connect(location: Location) -> sqlite3.Connection:
    try:
        return sqlite3.connect(
            location.uri, uri=True, isolation_level=None, timeout=0, check_same_thread=False
        )
    except sqlite3.DatabaseError as error:
        raise translate(error, location) from None


def _take_write_lock(database: sqlite3.Connection) -> None:
    """After a deferred BEGIN, SQLite waits for the lock only if nothing has been read yet."""
    try:
        database.execute("delete from queuety_state where 0").close()
    except sqlite3.OperationalError as error:
        if is_busy(error):
            error.add_note("A transaction that reads before it writes needs BEGIN IMMEDIATE.")
        elif str(error).startswith("no such table"):
            raise SchemaError(NO_QUEUE) from None
        raise


def is_busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def translate(error: sqlite3.DatabaseError, location: Location) -> Exception:
    if is_busy(error):
        return WriteLocked(
            f"another connection has held the write lock of {location} for {LOCK_WAIT:g} s"
        )
    if str(error).startswith("no such table"):
        return SchemaError(f"the queue's tables are gone from {location} ({error})")
    if isinstance(error, sqlite3.IntegrityError | sqlite3.DataError | sqlite3.ProgrammingError):
        return ValueError(f"SQLite refused a value: {error}")
    return StorageDown(f"cannot use the SQLite database {location}: {error}")
