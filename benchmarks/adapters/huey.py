"""huey has no async API. Its calls are made on the event loop, which spares it a thread hop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from huey import SqliteHuey

from benchmarks.adapters.base import Adapter, Payload
from benchmarks.starts import starts

POLL_SECONDS = 0.001


def noop(user_id: int, email: str, subject: str) -> None:
    starts.record()


class Huey(Adapter):
    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        self.huey = SqliteHuey(filename=self.sqlite_path, results=False)
        self.task = self.huey.task()(noop)
        try:
            yield
        finally:
            self.huey.storage.close()

    async def enqueue(self, payload: Payload) -> None:
        self.task(**payload)

    def enqueue_blocking(self, payload: Payload) -> None:
        self.task(**payload)

    async def enqueue_many(self, payloads: list[Payload]) -> None:
        self.task.map([tuple(payload.values()) for payload in payloads])

    @asynccontextmanager
    async def worker(self, concurrency: int) -> AsyncIterator[None]:
        # One thread whatever the concurrency: more would only contend for its one connection.
        consumer = self.huey.create_consumer(
            workers=1, periodic=False, initial_delay=POLL_SECONDS, max_delay=POLL_SECONDS
        )
        consumer.start()
        try:
            yield
        finally:
            await asyncio.to_thread(consumer.stop, graceful=True)

    async def has_completed(self, count: int) -> bool:
        # It deletes a job before running it, so an empty queue is all that it can show.
        return bool(self.huey.pending_count() == 0)
