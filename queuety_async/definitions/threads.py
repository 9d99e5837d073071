"""The threads that run plain functions.

A usual pool wakes a thread for each call and the event loop for each result, and those switches
cost several times as much as the rest of a job. Here threads wake each other, one at a time, and
results that end together reach their loop together. The threads are daemons, so one that hangs
cannot keep the process from exiting.
"""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from queue import Empty, SimpleQueue
from typing import Any

type Call = tuple[Callable[[], Any], asyncio.Future[Any]]
type Result = tuple[asyncio.Future[Any], Any]

_IDLE_SECONDS = 10


class Threads:
    """As many as there are calls under way. The worker's concurrency is their bound."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._calls: deque[Call] = deque()
        self._idle: list[SimpleQueue[None]] = []
        self._is_waking = False  # a thread is on its way to the calls that wait
        self._results: dict[asyncio.AbstractEventLoop, list[Result]] = {}

    def submit[T](self, function: Callable[[], T]) -> asyncio.Future[T]:
        """Run a function that never raises. Cancelling the future does not stop it."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        with self._lock:
            self._wake_one()  # first, so that nothing is left to run if no thread can start
            self._calls.append((function, future))
        return future

    def _wake_one(self) -> None:
        if self._is_waking:
            return
        if self._idle:
            self._idle.pop().put(None)
        else:
            name = "queuety-handler"
            threading.Thread(target=self._serve, name=name, daemon=True, context=Context()).start()
        self._is_waking = True

    def _serve(self) -> None:
        alarm: SimpleQueue[None] = SimpleQueue()
        while True:
            call = self._next_call(alarm, was_woken=True)
            while call is not None:
                self._deliver(call[1], call[0]())
                call = self._next_call(alarm, was_woken=False)
            if not self._sleep(alarm):
                return

    def _next_call(self, alarm: SimpleQueue[None], *, was_woken: bool) -> Call | None:
        """If there is none, the thread counts as idle from now on."""
        with self._lock:
            if was_woken:
                self._is_waking = False
            if not self._calls:
                self._idle.append(alarm)
                return None
            if len(self._calls) > 1:
                with suppress(RuntimeError):  # out of threads, so the others wait for this one
                    self._wake_one()
            return self._calls.popleft()

    def _sleep(self, alarm: SimpleQueue[None]) -> bool:
        """Return False if the thread has been idle for so long that it should end."""
        with suppress(Empty):
            alarm.get(timeout=_IDLE_SECONDS)
            return True
        with self._lock:
            if alarm in self._idle:
                self._idle.remove(alarm)
                return False
        alarm.get()  # it was woken just as its time ran out
        return True

    def _deliver(self, future: asyncio.Future[Any], result: object) -> None:
        loop = future.get_loop()
        with self._lock:
            results = self._results.setdefault(loop, [])
            results.append((future, result))
            if len(results) > 1:
                return
        try:
            loop.call_soon_threadsafe(self._resolve, loop, context=Context())
        except RuntimeError:  # the loop has closed, so nobody waits
            self._take_results(loop)

    def _resolve(self, loop: asyncio.AbstractEventLoop) -> None:
        for future, result in self._take_results(loop):
            if not future.done():
                future.set_result(result)

    def _take_results(self, loop: asyncio.AbstractEventLoop) -> list[Result]:
        with self._lock:
            return self._results.pop(loop)


THREADS = Threads()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=THREADS.reset)
