"""Waking workers once an application's transaction, with jobs in it, has ended.

A NOTIFY inside that transaction would make all such commits queue up behind one lock in the server.
So the transactions' ids are polled, and one NOTIFY follows for all that have ended.
"""

import asyncio
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from queuety_async.errors import QueuetyError
from queuety_async.storage.loop_thread import LoopThread
from queuety_postgres.pool import Pool
from queuety_postgres.session import Session
from queuety_postgres.wakeups import notify

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.1
_PAUSE_AFTER_NOTIFYING = 0.02
_STILL_OPEN = """
select id from unnest($1::text[]) as id where pg_xact_status(id::xid8) = 'in progress'"""


class CommitWatcher:
    def __init__(self, thread: LoopThread, pool: Pool) -> None:
        self._thread = thread
        self._pool = pool
        self._changing = threading.Lock()
        self._topics: dict[str, set[str]] = {}  # by transaction
        self._newest = 0.0
        self._watching = False

    def watch(self, transaction_id: str, topics: Collection[str]) -> None:
        with self._changing:
            self._topics.setdefault(transaction_id, set()).update(topics)
            self._newest = time.monotonic()
            if not self._watching:
                self._watching = True
                self._thread.start_task(self._keep_watching())

    async def check(self) -> bool:
        """Announce what has ended, and return whether anything had. Call it on the thread."""
        with suppress(QueuetyError):
            return bool(self._topics) and await self._pool.run(self._announce)
        with self._changing:
            self._topics.clear()  # workers' polling will find the jobs
        return False

    async def _keep_watching(self) -> None:
        pause = _SHORTEST_PAUSE
        while True:
            await asyncio.sleep(pause)
            with self._changing:
                if not self._topics:
                    self._watching = False
                    return
            notified = await self.check()
            # The longer a transaction has been open, the less a little more delay matters.
            pause = min(
                max((time.monotonic() - self._newest) / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE
            )
            pause = _PAUSE_AFTER_NOTIFYING if notified else pause

    async def _announce(self, session: Session) -> bool:
        with self._changing:
            ids = list(self._topics)
        ended = {*ids} - {row[0] for row in await session.fetch(_STILL_OPEN, ids)}
        with self._changing:
            topics = {topic for id in ended for topic in self._topics.pop(id, ())}
        if topics:
            await notify(session, topics)
        return bool(topics)
