"""Wake-ups: directly inside this process, by LISTEN and NOTIFY between processes."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress

from queuety_async.errors import QueuetyError
from queuety_async.settings import Settings
from queuety_async.storage.protocol import ANYTHING, Listener
from queuety_async.storage.toolkit import Listeners
from queuety_postgres.connector import Connector, NoConnectionLeft
from queuety_postgres.pool import Pool
from queuety_postgres.session import DRIVER_ERRORS, Session
from queuety_postgres.shortage import Shortage

log = logging.getLogger("queuety_async.postgres")

# Commits that notify queue up behind one lock in the server, so each process sends few of them.
_GAP = 0.005
_RECONNECT_PAUSE = 0.2
_PAUSE_IN_A_SHORTAGE = 10
_FOR_OTHERS_TOO = "?"  # the sender that the function `wake` gives
_FIRST_ECHO, _LAST_ECHO = 0.01, 0.3


async def notify(session: Session, topics: Collection[str], sender: str = "") -> None:
    await session.fetch(
        "select pg_notify($1, $2 || ' ' || topic) from unnest($3::text[]) as topic",
        session.schema,
        sender,
        list(topics),
    )


class Wakeups:
    def __init__(
        self, connector: Connector, shortage: Shortage, pool: Pool, settings: Settings
    ) -> None:
        self.sender = secrets.token_hex(4)
        self._connector = connector
        self._shortage = shortage
        self._pool = pool
        self._settings = settings
        self._listeners = Listeners()
        self._owed: set[str] = set()
        self._quiet_until = 0.0
        self._echoed: set[str] = set()
        self._echo: asyncio.TimerHandle | None = None
        self._next_echo = 0.0
        self._sending: asyncio.Task[None] | None = None
        self._listening: asyncio.Task[None] | None = None

    def may_notify_now(self) -> bool:
        """Whether a statement may notify by itself, which is the quickest way to be heard."""
        if (now := time.monotonic()) < self._quiet_until:
            return False
        self._quiet_until = now + _GAP
        return True

    def committed(self, topics: Collection[str], *, notified: bool = False) -> None:
        self._listeners.wake(topics)
        if topics and not notified:
            self._owed.update(topics)
            if self._sending is None or self._sending.done():
                self._sending = asyncio.create_task(self._send_owed())

    @asynccontextmanager
    async def listen(self, listener: Listener) -> AsyncIterator[None]:
        if self._listening is None:
            self._listening = asyncio.create_task(self._keep_listening())
        try:
            with self._listeners.including(listener):
                yield
        finally:
            if not self._listeners:
                listening, self._listening = self._listening, None
                listening.cancel()
                await asyncio.wait([listening])

    async def close(self) -> None:
        if self._sending is not None:
            await asyncio.wait([self._sending], timeout=1)
            self._sending.cancel()

    async def _send_owed(self) -> None:
        while self._owed:
            await asyncio.sleep(self._quiet_until - time.monotonic())
            self._quiet_until = time.monotonic() + _GAP
            with suppress(QueuetyError):  # polling finds the jobs
                await self._pool.run(self._send)
                continue
            self._owed.clear()

    async def _send(self, session: Session) -> None:
        topics, self._owed = self._owed, set()
        await notify(session, topics, self.sender)

    async def _keep_listening(self) -> None:
        has_warned = False
        # Behind a pooler LISTEN succeeds and then hears nothing.
        while not self._connector.behind_pooler:
            try:
                await self._listen_until_lost()
            except NoConnectionLeft as error:
                self._shortage.note_refusal()
                if not has_warned:
                    log.warning("other processes' jobs are found by polling: %s", error.cause)
                has_warned = True
            except (QueuetyError, *DRIVER_ERRORS) as error:
                log.debug("not listening: %s", error)
            await asyncio.sleep(_PAUSE_IN_A_SHORTAGE if self._shortage.is_on else _RECONNECT_PAUSE)
        log.info("Postgres is behind a pooler: other processes' jobs are found by polling")

    async def _listen_until_lost(self) -> None:
        connection = (await self._connector.connect()).connection
        deadline = self._settings.database_deadline
        loop, lost = asyncio.get_running_loop(), asyncio.Event()

        def share() -> None:
            if self._shortage.is_severe:  # polling can stand in for this connection
                with suppress(RuntimeError):  # the event loop has closed
                    loop.call_soon_threadsafe(lost.set)

        self._shortage.sharers.add(share)
        try:
            connection.add_termination_listener(lambda _: lost.set())
            async with asyncio.timeout(deadline):
                await connection.add_listener(self._settings.schema, self._heard)
            self._listeners.wake([ANYTHING])  # whatever was said before now went unheard
            while not lost.is_set():
                await connection.execute("select", timeout=deadline)
                with suppress(TimeoutError):
                    await asyncio.wait_for(lost.wait(), deadline)
        finally:
            self._shortage.sharers.discard(share)
            connection.terminate()

    def _heard(self, connection: object, pid: int, channel: str, message: object) -> None:
        sender, _, topic = str(message).partition(" ")
        if sender != self.sender:
            self._listeners.wake([topic or ANYTHING])
        if sender == _FOR_OTHERS_TOO:
            self._echoed.add(topic)
            self._echo_in(_FIRST_ECHO)

    def _echo_in(self, pause: float) -> None:
        """Transactions that left the notifying to another may commit a little after it."""

        def echo() -> None:
            self._echo = None
            self._listeners.wake(self._echoed)
            if self._next_echo < _LAST_ECHO:
                self._echo_in(2 * self._next_echo)
            else:
                self._echoed.clear()

        self._next_echo = pause
        if self._echo is None or self._echo.when() > asyncio.get_running_loop().time() + pause:
            if self._echo is not None:
                self._echo.cancel()
            self._echo = asyncio.get_running_loop().call_later(pause, echo)
