"""An event loop on a thread of its own, for transactions of several statements.

On the application's loop, a handler that blocks would keep their locks held.
"""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from queuety_async.errors import StorageUnavailable

T = TypeVar("T")


class LoopThread:
    """It starts with its first task. Any thread may call it."""

    def __init__(self) -> None:
        self._starting = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._ended: Future[None] = Future()

    @property
    def is_started(self) -> bool:
        return self._loop is not None

    def start_task(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._starting:
            if self._loop is None:
                self._loop, self._ended = asyncio.new_event_loop(), Future()
                self._ended.set_running_or_notify_cancel()
                running = self._loop, self._ended
                name = "queuety-postgres"
                threading.Thread(target=_run, args=running, name=name, daemon=True).start()
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return await asyncio.wrap_future(self.start_task(work))
        except asyncio.CancelledError:
            if (caller := asyncio.current_task()) is None or caller.cancelling():
                raise
            raise StorageUnavailable("the app was closed", maybe_stored=True) from None

    async def stop(self) -> None:
        """Cancel its tasks, and wait for them to end."""
        with self._starting:
            loop, self._loop = self._loop, None
        if loop is not None:
            loop.call_soon_threadsafe(loop.stop)
            await asyncio.wrap_future(self._ended)


def _run(loop: asyncio.AbstractEventLoop, ended: Future[None]) -> None:
    try:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.get_loop().run_forever()
    finally:
        ended.set_result(None)
