"""An event loop on a thread of its own, which no handler or request can block."""

import asyncio
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from typing import Any

from queuety_async.errors import StorageUnavailable
from queuety_async.values import MAX_SECONDS

_SLICE = 1.0


class LoopThread:
    """It starts with its first task. Any thread may call it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._ended: Future[None] = Future()

    @property
    def is_started(self) -> bool:
        return self._loop is not None

    def start_task[T](self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._starting:
            if self._loop is None:
                started: Future[asyncio.AbstractEventLoop] = Future()
                self._ended = Future()
                self._ended.set_running_or_notify_cancel()
                self._thread = start_thread(self._name, partial(_run, started, self._ended))
                self._loop = wait_for(started)
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def run[T](self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return await asyncio.wrap_future(self.start_task(work))
        except asyncio.CancelledError:
            if (caller := asyncio.current_task()) is None or caller.cancelling():
                raise
            raise StorageUnavailable("the app was closed", maybe_stored=True) from None

    def stop(self) -> Future[None]:
        """Cancel its tasks. The future is done once they have ended."""
        with self._starting:
            loop, self._loop = self._loop, None
        if loop is None:
            nothing: Future[None] = Future()
            nothing.set_result(None)
            return nothing
        loop.call_soon_threadsafe(loop.stop)
        return self._ended

    def join(self) -> None:
        """Call it once stopped. A fork would leave the GIL waiting for a thread that is ending."""
        if self._thread is not None:
            self._thread.join()


def start_thread(name: str, target: Callable[[], object]) -> threading.Thread | None:
    """gevent turns a `Thread` into a greenlet, but an event loop needs a thread to itself."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey is None or not monkey.is_module_patched("threading"):
        thread = threading.Thread(target=target, name=name, daemon=True)
        thread.start()
        return thread

    def run() -> None:
        with sys.modules["gevent"].Timeout(MAX_SECONDS):  # for the same reason as `wait_for`
            target()

    monkey.get_original("_thread", "start_new_thread")(run, ())
    return None


def wait_for[T](future: Future[T], check: Callable[[], None] = lambda: None) -> T:
    """Wait in slices. gevent takes a wait with no timer for a deadlock, whoever could end it."""
    while True:
        try:
            future.exception(_SLICE)
        except TimeoutError:
            check()
        else:
            return future.result()


def _run(started: Future[asyncio.AbstractEventLoop], ended: Future[None]) -> None:
    try:
        with asyncio.Runner() as runner:
            started.set_result(runner.get_loop())
            runner.get_loop().run_forever()
    except OSError as error:  # out of file descriptors
        started.set_exception(error)
    finally:
        ended.set_result(None)
