"""taskito's async calls only wrap the plain ones in a thread, so the plain ones are faster."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import taskito

from benchmarks.adapters.base import Adapter, Payload
from benchmarks.starts import starts

# Its fastest setting, used whatever the concurrency.
WORKERS = 200


async def noop(user_id: int, email: str, subject: str) -> None:
    await starts.record_and_suspend()


class Taskito(Adapter):
    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        # By default it logs each job.
        os.environ["TASKITO_LOG_LEVEL"] = "WARNING"
        self.queue = taskito.Queue(
            db_path=self.sqlite_path,
            workers=WORKERS,
            async_concurrency=WORKERS,
            scheduler_batch_size=WORKERS,
            scheduler_poll_interval_ms=1,
        )
        self.task = self.queue.task(name="noop")(noop)
        yield

    async def enqueue(self, payload: Payload) -> None:
        self.task.delay(**payload)

    async def enqueue_many(self, payloads: list[Payload]) -> None:
        self.task.map([tuple(payload.values()) for payload in payloads])

    @asynccontextmanager
    async def worker(self, concurrency: int) -> AsyncIterator[None]:
        running = asyncio.create_task(asyncio.to_thread(self.queue.run_worker))
        try:
            yield
        finally:
            self.queue.shutdown()
            await running

    async def has_completed(self, count: int) -> bool:
        return bool(self.queue.stats()["completed"] == count)
