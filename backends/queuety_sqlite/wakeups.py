"""Wake-ups: directly inside this process, and by watching for other connections' commits."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, closing, suppress

from queuety_async.errors import StorageUnavailable
from queuety_async.storage.protocol import ANYTHING, Listener
from queuety_async.storage.toolkit import Listeners
from queuety_sqlite.connection import connect
from queuety_sqlite.location import Location

_SHORTEST_PAUSE, _BUSY_PAUSE, _LONGEST_PAUSE = 0.002, 0.01, 0.04


class Wakeups:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._listeners = Listeners()
        self.writes = 0
        self.last_claim = time.monotonic()
        # The writer's `data_version`, which only other connections' commits change.
        self.foreign_version = 0

    def writing(self, database: sqlite3.Connection) -> None:
        """Called on the writer's thread at each transaction."""
        if self._listeners:
            self.foreign_version = _data_version(database)
            self.writes += 1

    def committed(self, topics: Collection[str]) -> None:
        self._listeners.wake(topics)

    @asynccontextmanager
    async def listen(self, listener: Listener) -> AsyncIterator[None]:
        watcher = _Watcher(self._location, self, listener)
        watcher.start()
        try:
            with self._listeners.including(listener):
                yield
        finally:
            watcher.stopped.set()
            await watcher.ended.wait()


class _Watcher(threading.Thread):
    """SQLite cannot notify, but `data_version` changes at each commit and costs little to read."""

    def __init__(self, location: Location, wakeups: Wakeups, listener: Listener) -> None:
        super().__init__(name="queuety-sqlite-watcher", daemon=True)
        self._location = location
        self._wakeups = wakeups
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self.stopped = threading.Event()
        self.ended = asyncio.Event()

    def run(self) -> None:
        with suppress(RuntimeError):  # the event loop was closed under us
            with suppress(StorageUnavailable), closing(connect(self._location)) as database:
                self._watch(database)
            self._loop.call_soon_threadsafe(self.ended.set)

    def _watch(self, database: sqlite3.Connection) -> None:
        wakeups = self._wakeups
        version = foreign_version = None
        writes, pause = wakeups.writes, 0.0
        while not self.stopped.wait(pause):
            before = version, foreign_version
            foreign_version = wakeups.foreign_version
            # While our own writer is busy it does the looking, and its commits wake nobody.
            if writes == wakeups.writes:
                with suppress(sqlite3.DatabaseError):  # locked for a moment, most likely
                    version = _data_version(database)
            # One job makes another likely. Otherwise looking often would only burn the processor.
            pause = min((time.monotonic() - wakeups.last_claim) / 20, _LONGEST_PAUSE)
            pause = max(pause, _BUSY_PAUSE if wakeups.writes > writes + 2 else _SHORTEST_PAUSE)
            writes = wakeups.writes
            if (version, foreign_version) != before:
                self._loop.call_soon_threadsafe(self._listener, ANYTHING)


def _data_version(database: sqlite3.Connection) -> int:
    return int(database.execute("pragma data_version").fetchone()[0])
