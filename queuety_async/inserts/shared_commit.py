"""Concurrent writes share a commit: one goes at once, and the next takes all that came since."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextvars import Context
from typing import Any

from queuety_async.errors import Contended, StorageUnavailable
from queuety_async.inserts.enqueue import CHUNK_BYTES, CHUNK_JOBS

PATIENCE = 30.0
_LONGEST_PAUSE = 0.01


async def patiently[T](call: Callable[[], Awaitable[T]]) -> T:
    """Outwait other transactions' locks, within reason."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return await call()
        except Contended:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(random.uniform(0, _LONGEST_PAUSE))  # so that rivals fall out of step


class SharedCommit[Item, Answer]:
    def __init__(self, write: Callable[[Sequence[Item]], Awaitable[Sequence[Answer]]]) -> None:
        self._write = write
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[Sequence[Item], int, asyncio.Future[Any]]] = deque()
        self._writing = False
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def is_idle(self) -> bool:
        return not self._writing

    def submit(self, items: Sequence[Item], size: int = 0) -> asyncio.Future[list[Answer]]:
        """One answer for each item. The items are stored together or not at all."""
        future: asyncio.Future[list[Answer]] = self._loop.create_future()
        self._waiting.append((items, size, future))
        if not self._writing:
            self._writing = True
            self._start(self._write_waiting())
        return future

    async def drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _write_waiting(self) -> None:
        try:
            while self._waiting:
                if group := self._take_group():
                    await self._write_group(group)
        finally:
            self._writing = False
            while self._waiting:
                self._waiting.pop()[2].cancel()

    def _take_group(self) -> list[tuple[Sequence[Item], asyncio.Future[Any]]]:
        group = []
        count = total = 0
        while self._waiting and count < CHUNK_JOBS and total < CHUNK_BYTES:
            items, size, future = self._waiting.popleft()
            if not future.done():
                group.append((items, future))
                count += len(items)
                total += size
        return group

    async def _write_group(self, group: list[tuple[Sequence[Item], asyncio.Future[Any]]]) -> None:
        try:
            answers = await self._write([item for items, _ in group for item in items])
        except asyncio.CancelledError:
            for _, future in group:
                future.cancel()
            raise
        except Exception as error:
            self._recover(group, error)
            return
        start = 0
        for items, future in group:
            if not future.done():
                future.set_result(answers[start : start + len(items)])
            start += len(items)

    def _recover(
        self, group: list[tuple[Sequence[Item], asyncio.Future[Any]]], error: Exception
    ) -> None:
        outage = isinstance(error, StorageUnavailable) and not isinstance(error, Contended)
        for items, future in group:
            if not outage and (len(group) > 1 or isinstance(error, Contended)):
                self._start(self._write_alone(items, future))  # it may be one caller's fault
            elif not future.done():
                future.set_exception(error)
        if isinstance(error, StorageUnavailable) and outage:
            # Those behind would each wait out the same outage, and the last for far too long.
            while self._waiting:
                if not (future := self._waiting.popleft()[2]).done():
                    future.set_exception(StorageUnavailable(error.cause))

    async def _write_alone(self, items: Sequence[Item], future: asyncio.Future[Any]) -> None:
        try:
            if not future.done():
                answers = await patiently(lambda: self._write(items))
                if not future.done():
                    future.set_result(answers)
        except Exception as error:
            if not future.done():
                future.set_exception(error)
        finally:
            future.cancel()
