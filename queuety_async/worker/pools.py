"""The places in a worker's child processes and threads.

A job that needs one is only reserved by its claim, and starts when it has its place. Until then it
uses no attempt and none of its timeout. If the wait is long, it is given back for other workers.
"""

import asyncio
import time
from collections import deque
from collections.abc import Collection, Mapping

from queuety_async.transitions.reports import Released
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.routes import Routes

_LONGEST_WAIT = 1.0


class _Pool:
    def __init__(self, size: int) -> None:
        self.size = size
        self.taken: set[Attempt] = set()
        self.waiting: deque[tuple[float, Attempt]] = deque()
        self.handlers: set[str] = set()


class Pools:
    def __init__(self, sizes: Mapping[str, int], routes: Routes) -> None:
        self._pools = {kind: _Pool(size) for kind, size in sizes.items()}
        self._routes = routes
        self._timer: asyncio.TimerHandle | None = None
        self.in_use = False

    @property
    def avoided(self) -> list[str]:
        """The handlers whose jobs could only wait."""
        full = (pool for pool in self._pools.values() if len(pool.taken) >= pool.size)
        return [handler for pool in full for handler in pool.handlers]

    def enter(self, attempt: Attempt) -> bool:
        """Return False if it has to wait. Its start is then requested again when there is room."""
        if (pool := self._pools.get(attempt.definition.pool or "")) is None:
            return True
        self.in_use = True
        pool.handlers.add(attempt.row.handler)
        if attempt in pool.taken or len(pool.taken) < pool.size:
            pool.taken.add(attempt)
            return True
        pool.waiting.append((time.monotonic(), attempt))
        if self._timer is None:
            self._give_back_late()
        return False

    def leave(self, attempts: Collection[Attempt]) -> None:
        for pool in self._pools.values():
            was_full = len(pool.taken) >= pool.size
            pool.taken.difference_update(attempts)
            while pool.waiting and len(pool.taken) < pool.size:
                self._routes.request_start(pool.waiting.popleft()[1])
            if was_full and len(pool.taken) < pool.size:
                self._routes.may_claim_again()

    def give_back(self, waited: float = 0) -> None:
        since = time.monotonic() - waited
        for pool in self._pools.values():
            while pool.waiting and pool.waiting[0][0] <= since:
                _, attempt = pool.waiting.popleft()
                self._routes.to_completer(attempt, Released(attempt.id, attempt.token))

    def _give_back_late(self) -> None:
        self.give_back(_LONGEST_WAIT)
        self._timer = None
        if any(pool.waiting for pool in self._pools.values()):
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(_LONGEST_WAIT / 4, self._give_back_late)
