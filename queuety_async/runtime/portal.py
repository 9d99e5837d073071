"""`with app:` for sync code: an event loop in a thread, which keeps the app open."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager

from anyio.from_thread import start_blocking_portal

_FORK_PATIENCE = 5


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
        self._changing = threading.Condition()

    def enter(self) -> None:
        with self._changing:
            self._start()
            self.entered += 1
            _ENTERED.add(self)

    def exit(self) -> None:
        with self._changing:
            self.entered -= 1
            if not self.entered:
                _ENTERED.discard(self)
                self._stop()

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

    def before_fork(self) -> None:
        self._changing.acquire()
        self._changing.wait_for(lambda: not self._calls, _FORK_PATIENCE)
        self._stop()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._changing, self._calls = threading.Condition(), 0
        else:
            self._changing.release()

    def _start(self) -> None:
        if self._open is None:
            with ExitStack() as stack:
                portal = stack.enter_context(start_blocking_portal())
                stack.enter_context(portal.wrap_async_context_manager(self._opened()))
                self._open = stack.pop_all()

    def _stop(self) -> None:
        if self._open is not None:
            self._open.close()
            self._open = None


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
