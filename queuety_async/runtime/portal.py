"""`with app:` for sync code: an event loop in a thread, which keeps the app open."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from functools import partial

from queuety_async.storage.loop_thread import LoopThread, wait_for

_FORK_PATIENCE = 5
# Postgres waits five seconds for others to leave a database that is to be dropped, as a test's is.
_LINGER = 2.0


class Portal:
    """Neither a thread nor a connection survives a fork, and a SQLite connection that is carried
    through one can corrupt its file. So the portal closes before a fork, and each process opens
    it again at its next call.
    """

    def __init__(self, opened: Callable[[], AbstractAsyncContextManager[object]]) -> None:
        self.entered = 0
        self._opened = opened
        self._open: ExitStack | None = None
        self._calls = 0
        self._borrowers = 0
        self._is_lent = False
        self._given_back_at = 0.0
        self._closing: threading.Timer | None = None
        self._conditions: dict[int, threading.Condition] = {}

    @property
    def _changing(self) -> threading.Condition:
        """Each process makes its own at its first call, by when gevent has patched the locks."""
        pid = os.getpid()
        return self._conditions.get(pid) or self._conditions.setdefault(pid, threading.Condition())

    def enter(self) -> None:
        with self._changing:
            self._start()
            self.entered += 1
            _ENTERED.add(self)
            self._stop_if_fork_is_unannounced()

    def exit(self) -> None:
        with self._changing:
            self.entered -= 1
            if not self.entered:
                _ENTERED.discard(self)
                self._stop()

    def borrow(self) -> None:
        """Open it for one call. It closes again once nobody has used it for a moment."""
        with self._changing:
            if not self._is_lent:
                self.enter()
            self._is_lent = True
            self._borrowers += 1

    def give_back(self) -> None:
        with self._changing:
            self._borrowers -= 1
            self._given_back_at = time.monotonic()
            if self._closing is None or not self._closing.is_alive():
                self._close_when_idle()

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        self.borrow()
        try:
            yield
        finally:
            self.give_back()

    def close_if_unused(self) -> None:
        with self._changing:
            if self._is_lent and not self._borrowers:
                self._is_lent = False
                self.exit()

    def revive(self) -> None:
        if self.entered and self._open is None:
            with self._changing:
                self._start()

    @contextmanager
    def calling(self) -> Iterator[None]:
        with self._changing:
            self._calls += 1
        try:
            yield
        finally:
            with self._changing:
                self._calls -= 1
                self._changing.notify_all()
                self._stop_if_fork_is_unannounced()

    def before_fork(self) -> None:
        self._changing.acquire()
        self._changing.wait_for(lambda: not self._calls, _FORK_PATIENCE)
        self._stop()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._conditions, self._calls, self._borrowers = {}, 0, 0
        else:
            self._changing.release()

    def _close_when_idle(self) -> None:
        with self._changing:
            self._closing = None
            if (left := self._given_back_at + _LINGER - time.monotonic()) <= 0:
                return self.close_if_unused()
            self._closing = threading.Timer(left, self._close_when_idle)
            self._closing.daemon = True
            self._closing.start()

    def _start(self) -> None:
        if self._open is None:
            with ExitStack() as stack:
                thread, opened = LoopThread("queuety-portal"), self._opened()
                stack.callback(thread.join)
                stack.callback(lambda: wait_for(thread.stop()))
                wait_for(thread.start_task(opened.__aenter__()))
                leave = partial(opened.__aexit__, None, None, None)
                stack.callback(lambda: wait_for(thread.start_task(leave())))
                self._open = stack.pop_all()

    def _stop(self) -> None:
        if self._open is not None:
            self._open.close()
            self._open = None

    def _stop_if_fork_is_unannounced(self) -> None:
        """uWSGI forks without Python's hooks, so its master stays closed between calls."""
        worker_id = getattr(sys.modules.get("uwsgi"), "worker_id", None)
        if worker_id is not None and worker_id() == 0 and not self._calls:
            self._stop()


_ENTERED: set[Portal] = set()
_forking = threading.local()


def _before_fork() -> None:
    _forking.portals = tuple(_ENTERED)
    for portal in _forking.portals:
        portal.before_fork()


def _after_fork(*, in_child: bool) -> None:
    for portal in _forking.portals:
        portal.after_fork(in_child=in_child)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
