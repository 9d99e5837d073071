"""Connections, a deadline on each, and the driver's errors as ours.

asyncpg's own pool spends a task on every release and hangs there when a link has gone silent.
Here a connection that is in any doubt is simply dropped.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import asyncpg

from queuety_async.errors import ConfigurationError, Contended, SchemaError, StorageUnavailable
from queuety_async.settings import Settings
from queuety_postgres.address import Address
from queuety_postgres.session import Row, Session

T = TypeVar("T")

_TICK = 0.25
_MAX_IDLE = 60  # routers forget idle connections without telling either end
_CONTENTION = (asyncpg.TransactionRollbackError, asyncpg.LockNotAvailableError)
_LINK_LOST = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.AdminShutdownError,
    asyncpg.CrashShutdownError,
)
MISSING_SCHEMA = (asyncpg.UndefinedTableError, asyncpg.InvalidSchemaNameError)
DRIVER_ERRORS = (
    OSError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)


class Pool:
    def __init__(self, address: Address, settings: Settings, size: int) -> None:
        self.behind_pooler = False
        self._address = address
        self._schema = settings.schema
        self._deadline = settings.database_deadline
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Session] = []
        self._watched: set[Session] = set()
        self._watchdog: asyncio.TimerHandle | None = None
        self._closed = False

    async def run(self, work: Callable[[Session], Awaitable[T]]) -> T:
        """Lend a session to `work`, each of whose statements must be answered by the deadline."""
        session = await self.acquire()
        self._watched.add(session)
        if self._watchdog is None:
            self._watchdog = asyncio.get_running_loop().call_later(_TICK, self._watch)
        try:
            return await work(session)
        except DRIVER_ERRORS as error:
            raise self.translate(error, session) from None
        except asyncio.CancelledError:
            session.connection.terminate()
            raise
        finally:
            self._watched.discard(session)
            self.release(session)

    async def acquire(self) -> Session:
        if self._slots.locked():
            try:
                await asyncio.wait_for(self._slots.acquire(), self._deadline)
            except TimeoutError:
                raise Contended("every connection is in use; raise pool_size") from None
        else:
            await self._slots.acquire()
        try:
            while self._idle:
                session = self._idle.pop()
                fresh = time.monotonic() - session.idle_since < _MAX_IDLE
                if fresh and not session.connection.is_closed():
                    return session
                session.connection.terminate()
            return await self.connect()
        except BaseException:
            self._slots.release()
            raise

    def release(self, session: Session) -> None:
        connection = session.connection
        if self._closed or connection.is_closed() or connection.is_in_transaction():
            connection.terminate()
        else:
            session.idle_since = time.monotonic()
            session.silent_ticks = 0
            session.committing = False
            self._idle.append(session)
        self._slots.release()

    async def connect(self) -> Session:
        connection = None
        patience = self._address.connect_timeout or self._deadline
        try:
            async with asyncio.timeout(patience):
                connection = await self._dial(patience)
                # A pooler makes up the process id. Prepared statements do not survive behind it.
                probe = f"select where pg_backend_pid() = {connection.get_server_pid()}"
                if self.behind_pooler or await connection.execute(probe) == "SELECT 1":
                    session, connection = Session(connection, self._schema), None
                    return session
        except DRIVER_ERRORS as error:
            cause = self._address.redact(str(error) or "no answer in time")
            raise StorageUnavailable(f"cannot connect to Postgres: {cause}") from None
        except (ValueError, OverflowError) as error:
            cause = self._address.redact(str(error))
            raise ConfigurationError(f"database_url is not usable: {cause}") from None
        finally:
            if connection is not None:
                connection.terminate()
        self.behind_pooler = True
        return await self.connect()

    def translate(self, error: Exception, session: Session) -> Exception:
        if isinstance(error, _CONTENTION):
            return Contended(f"another transaction holds a lock that the queue needs ({error})")
        if isinstance(error, MISSING_SCHEMA):
            return SchemaError(f"the queue's tables are gone ({error})")
        if isinstance(error, asyncpg.DataError | asyncpg.IntegrityConstraintViolationError):
            return ValueError(f"Postgres refused a value: {error}")
        if isinstance(error, asyncpg.PostgresError) and not isinstance(error, _LINK_LOST):
            session.connection.terminate()  # after a failover, a new one may find the primary
            return StorageUnavailable(f"Postgres refused: {error}")
        session.connection.terminate()
        self._drop_idle()  # they have most likely met the same end
        if session.silent_ticks * _TICK > self._deadline:
            cause = f"Postgres gave no answer in {self._deadline:g} s"
        else:
            cause = f"the connection to Postgres was lost ({error})"
        return StorageUnavailable(cause, maybe_stored=session.committing)

    def close(self) -> None:
        self._closed = True
        self._drop_idle()

    async def _dial(self, patience: float) -> "asyncpg.Connection[Row]":
        # Cancelled in its TLS negotiation, asyncpg leaves a failed future for the loop to report.
        cache_size = 0 if self.behind_pooler else 200
        dialling = asyncio.create_task(
            asyncpg.connect(self._address.dsn, statement_cache_size=cache_size, timeout=patience)
        )
        try:
            return await asyncio.shield(dialling)
        except asyncio.CancelledError:
            dialling.add_done_callback(_hang_up)
            await asyncio.wait([dialling], timeout=_TICK)
            raise

    def _drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().connection.terminate()

    def _watch(self) -> None:
        # Ticks are counted, not seconds, so a blocked event loop is not blamed on the server.
        for session in self._watched:
            session.silent_ticks += 1
            if session.silent_ticks * _TICK > self._deadline:
                session.connection.terminate()
        loop = asyncio.get_running_loop()
        self._watchdog = loop.call_later(_TICK, self._watch) if self._watched else None


def _hang_up(dialling: "asyncio.Task[asyncpg.Connection[Row]]") -> None:
    if not dialling.cancelled() and dialling.exception() is None:
        dialling.result().terminate()
