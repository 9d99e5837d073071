"""Connections, a deadline on each, and the driver's errors as ours.

asyncpg's own pool spends a task on every release and hangs there when a link has gone silent.
Here a connection that is in any doubt is simply dropped.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import asyncpg

from queuety_async.errors import Contended, SchemaError, StorageUnavailable
from queuety_postgres.connector import Connector, NoConnectionLeft
from queuety_postgres.session import DRIVER_ERRORS, Session
from queuety_postgres.shortage import Shortage

_TICK = 0.25
_CANCELLING = 0.5
_MAX_IDLE = 60  # routers forget idle connections without telling either end
_SPARE_FOR = 10
_ASK_AGAIN_AFTER = 0.05

_CONTENTION = (asyncpg.TransactionRollbackError, asyncpg.LockNotAvailableError)
_LINK_LOST = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.AdminShutdownError,
    asyncpg.CrashShutdownError,
)
_BAD_VALUE = (
    asyncpg.DataError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.ProgramLimitExceededError,
    asyncpg.PLPGSQLError,
)
MISSING_SCHEMA = (
    asyncpg.UndefinedTableError,
    asyncpg.UndefinedFunctionError,
    asyncpg.InvalidSchemaNameError,
)


class Pool:
    def __init__(
        self,
        connector: Connector,
        shortage: Shortage,
        deadline: float,
        size: int,
        *,
        for_handlers: bool = False,
        is_reserved: bool = False,  # it gives up nothing in a shortage
    ) -> None:
        self._connector = connector
        self._shortage = shortage
        self._deadline = deadline
        self._for_handlers = for_handlers
        self._is_reserved = is_reserved
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Session] = []
        self._lent = self._dialling = 0
        self._returned = asyncio.Event()
        self._watched: set[Session] = set()
        self._watchdog: asyncio.TimerHandle | None = None
        self._cancelling: dict[Session, asyncio.Task[None]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False

    async def run[T](self, work: Callable[[Session], Awaitable[T]]) -> T:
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
            self.cancel(session)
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
            session = self._take_idle() or await self._open_or_wait()
        except BaseException:
            self._slots.release()
            raise
        self._lent += 1
        return session

    def release(self, session: Session) -> None:
        if cancelling := self._cancelling.get(session):
            # Its place is taken until the server has let go of it.
            return cancelling.add_done_callback(lambda _: self.release(session))
        connection = session.connection
        self._lent -= 1
        is_needed_elsewhere = self._lent and self._shortage.is_severe
        is_spoiled = connection.is_closed() or connection.is_in_transaction()
        if self._closed or is_spoiled or is_needed_elsewhere:
            connection.terminate()
        else:
            session.idle_since = now = time.monotonic()
            session.silent_ticks = 0
            session.committing = False
            self._idle.append(session)
            if now - self._idle[0].idle_since > _SPARE_FOR:
                self._idle.pop(0).connection.terminate()
        self._returned.set()
        self._slots.release()

    def cancel(self, session: Session) -> None:
        """Stop a session's statement. A server that waits for a lock never sees a socket close."""

        async def close() -> None:
            with suppress(*DRIVER_ERRORS):
                async with asyncio.timeout(_CANCELLING):
                    await session.connection.close()

        def drop(_: object) -> None:
            session.connection.terminate()
            del self._cancelling[session]

        if session not in self._cancelling:
            self._cancelling[session] = asyncio.create_task(close())
            self._cancelling[session].add_done_callback(drop)

    def translate(self, error: Exception, session: Session) -> Exception:
        if isinstance(error, _CONTENTION):
            return Contended(f"another transaction holds a lock that the queue needs ({error})")
        if isinstance(error, MISSING_SCHEMA):
            return SchemaError(f"the queue's tables are gone ({error})")
        if isinstance(error, _BAD_VALUE):
            return ValueError(f"Postgres refused a value: {error}")

        session.connection.terminate()  # after a failover, a new one may find the primary
        is_refusal = isinstance(error, asyncpg.PostgresError) and not isinstance(error, _LINK_LOST)
        if not is_refusal:
            self._drop_idle()  # they have most likely met the same end
        if session in self._cancelling or self._is_overdue(session):
            cause = f"Postgres gave no answer in {self._deadline:g} s"
        elif is_refusal:
            cause = f"Postgres refused: {error}"
        else:
            cause = f"the connection to Postgres was lost ({error})"
        return StorageUnavailable(cause, maybe_stored=session.committing and not is_refusal)

    async def close(self) -> None:
        self._closed = True
        self._shortage.sharers.discard(self._share)
        self._drop_idle()
        if self._cancelling:
            await asyncio.wait(self._cancelling.values())

    def _take_idle(self) -> Session | None:
        while self._idle:
            session = self._idle.pop()
            is_fresh = time.monotonic() - session.idle_since < _MAX_IDLE
            if is_fresh and not session.connection.is_closed():
                return session
            session.connection.terminate()
        return None

    async def _open_or_wait(self) -> Session:
        if self._loop is None and not self._is_reserved:
            self._loop = asyncio.get_running_loop()
            self._shortage.sharers.add(self._share)
        began = time.monotonic()
        while (session := self._take_idle()) is None:
            waited = time.monotonic() - began
            if not ((self._lent or self._dialling) and self._shortage.is_on):
                self._dialling += 1
                try:
                    return await self._connector.connect(for_handler=self._for_handlers)
                except NoConnectionLeft:
                    if session := self._take_idle():
                        self._shortage.note_refusal()
                        break
                    self._shortage.note_refusal(0 if self._lent else waited)
                    if waited > self._deadline and not self._lent:
                        raise
                finally:
                    self._dialling -= 1
            if waited > self._deadline and self._lent:
                raise Contended("every connection is in use, and Postgres allows no more")
            self._returned.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(max(_ASK_AGAIN_AFTER, waited / 10)):
                    await self._returned.wait()
        return session

    def _share(self) -> None:
        def give_up_spares() -> None:
            self._drop_idle(keep=0 if self._lent or self._shortage.is_severe else 1)

        if self._loop is not None:
            with suppress(RuntimeError):  # the event loop has closed
                self._loop.call_soon_threadsafe(give_up_spares)

    def _drop_idle(self, keep: int = 0) -> None:
        while len(self._idle) > keep:
            self._idle.pop(0).connection.terminate()

    def _is_overdue(self, session: Session) -> bool:
        return session.silent_ticks * _TICK > self._deadline

    def _watch(self) -> None:
        # Ticks are counted, not seconds, so a blocked event loop is not blamed on the server.
        for session in self._watched:
            session.silent_ticks += 1
            if self._is_overdue(session):
                self.cancel(session)
        loop = asyncio.get_running_loop()
        self._watchdog = loop.call_later(_TICK, self._watch) if self._watched else None
