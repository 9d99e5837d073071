"""Wake-ups: directly inside this process, and by watching for other connections' commits.

SQLite cannot notify. But a connection's `data_version` changes whenever another has committed, and
costs little to read, so a thread keeps asking the writer's.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress

from queuety_async.storage.protocol import ANYTHING, Listener
from queuety_async.storage.toolkit import Listeners
from queuety_sqlite.connection import Connection

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.04


class Wakeups:
    def __init__(self) -> None:
        self._listeners = Listeners()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._expecting_since = 0.0

    def committed(self, topics: Collection[str]) -> None:
        self._listeners.wake(topics)

    def committed_elsewhere(self, topics: Collection[str]) -> None:
        """`committed`, from another thread than the event loop's."""
        if self._listeners and self._loop is not None:
            with suppress(RuntimeError):  # the event loop has closed
                self._loop.call_soon_threadsafe(self.committed, topics)

    def expect_more(self) -> None:
        """One job makes another likely. At other times, looking often would only burn power."""
        self._expecting_since = time.monotonic()

    @asynccontextmanager
    async def listen(
        self, open_writer: Callable[[], Awaitable[Connection]], listener: Listener
    ) -> AsyncIterator[None]:
        writer = await open_writer()
        loop, stopped, ended = asyncio.get_running_loop(), threading.Event(), asyncio.Event()
        self._loop = loop

        def watch() -> None:
            seen = None
            with suppress(RuntimeError):  # the event loop was closed under us
                while not stopped.wait(self._pause()):
                    if (version := writer.data_version()) != seen:
                        seen = version
                        loop.call_soon_threadsafe(listener, ANYTHING)
                loop.call_soon_threadsafe(ended.set)

        self.expect_more()
        threading.Thread(target=watch, name="queuety-sqlite-watcher", daemon=True).start()
        try:
            with self._listeners.including(listener):
                yield
        finally:
            stopped.set()
            await ended.wait()

    def _pause(self) -> float:
        quiet = time.monotonic() - self._expecting_since
        return min(max(quiet / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE)
