"""Stopping a worker process, in bounded time whatever its handlers do."""

import asyncio
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from queue import Empty, SimpleQueue
from typing import Any, NoReturn

from queuety_async import Worker
from queuety_cli.work.logs import log

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# `timeout` and other wrappers signal both the process and its group, so one signal can come twice.
ECHO = 0.1

_replaced: dict[int, Any] = {}  # the signal handlers that ours have taken the place of
_forking = threading.local()


class Stop(StrEnum):
    """How a worker is asked to stop."""

    GRACEFULLY = "gracefully"
    AT_ONCE = "at once"

    def deadline(self, grace: float) -> float:
        """When the process must be gone. Handlers unwind and outcomes are written after `grace`."""
        return time.monotonic() + (grace + 10 if self is Stop.GRACEFULLY else 5)


@contextmanager
def stop_signals(request: Callable[[Stop], None]) -> Iterator[None]:
    """Call `request`, which must be reentrant, for each SIGINT or SIGTERM.

    These are not the event loop's signal handlers, which a job that blocks the loop would starve.
    """
    signalled: list[float] = []

    def handle(number: int, frame: object) -> None:
        signalled.append(time.monotonic())
        request(Stop.AT_ONCE if signalled[-1] - signalled[0] > ECHO else Stop.GRACEFULLY)

    _replaced.update({number: signal.signal(number, handle) for number in _SIGNALS})
    try:
        yield
    finally:
        while _replaced:
            number, handler = _replaced.popitem()
            # The process is about to exit with its own code, which a late signal must not change.
            signal.signal(number, signal.SIG_IGN if signalled else handler)


def _before_fork() -> None:
    # A signal that reached the child before it has its own handlers would be lost.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _replaced)


def _after_fork(*, in_child: bool) -> None:
    """A job's child process must end on SIGTERM, as `multiprocessing` expects."""
    while in_child and _replaced:
        signal.signal(*_replaced.popitem())
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )


class Stopper:
    """Passes requests to stop on to the worker, and ends the process if they are not obeyed."""

    def __init__(self, forced_exit_code: int = 0) -> None:
        self.requested = False
        self._forced_exit_code = forced_exit_code
        self._requests: SimpleQueue[Stop] = SimpleQueue()
        self._grace = 0.0
        self._stop_worker: Callable[[float], object] = lambda grace: None
        threading.Thread(target=self._enforce, name="queuety-stopper", daemon=True).start()

    def request(self, how: Stop) -> None:
        """Safe in a signal handler, and in any thread."""
        self.requested = True
        self._requests.put(how)

    def attach(self, worker: Worker, grace: float) -> None:
        """Call it on the worker's event loop."""
        loop = asyncio.get_running_loop()
        self._grace = grace
        self._stop_worker = lambda grace: loop.call_soon_threadsafe(worker.stop, grace)
        if self.requested:
            worker.stop()

    def abandon(self, reason: str) -> NoReturn:
        """End the process without waiting for its threads and tasks, as a normal exit would."""
        try:
            log.warning("%s", reason)
            sys.stdout.flush()
        finally:
            os._exit(self._forced_exit_code)

    def _enforce(self) -> None:
        deadline, obeyed = math.inf, set[Stop]()
        with suppress(Empty):
            while True:
                timeout = max(deadline - time.monotonic(), 0) if obeyed else None
                if (how := self._requests.get(timeout=timeout)) not in obeyed:
                    obeyed.add(how)
                    deadline = min(deadline, how.deadline(self._grace))
                    self._pass_on(how)
        self.abandon("the worker did not stop in time; its jobs return when its lease expires")

    def _pass_on(self, how: Stop) -> None:
        with suppress(RuntimeError):  # the event loop has closed
            self._stop_worker(self._grace if how is Stop.GRACEFULLY else 0)
        if how is Stop.GRACEFULLY:
            log.info("stopping: jobs get %g s to finish; signal again to stop at once", self._grace)
        else:
            log.info("stopping at once")
