from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from streaq import Worker

from benchmarks.adapters.base import Adapter, Payload
from benchmarks.starts import starts


async def noop(user_id: int, email: str, subject: str) -> None:
    await starts.record_and_suspend()


class Streaq(Adapter):
    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        self.client = Worker(self.url)
        self.task = self.client.task(ttl=0)(noop)
        async with self.client:
            yield

    async def enqueue(self, payload: Payload) -> None:
        await self.task.enqueue(**payload)

    async def enqueue_many(self, payloads: list[Payload]) -> None:
        await self.client.enqueue_many([self.task.enqueue(**payload) for payload in payloads])

    @asynccontextmanager
    async def worker(self, concurrency: int) -> AsyncIterator[None]:
        worker = Worker(self.url, concurrency=concurrency, handle_signals=False)
        # It logs nothing and stores no result.
        worker.task(ttl=0, silent=True)(noop)
        async with anyio.create_task_group() as group:
            await group.start(worker.run_async)
            yield
            while not await self.has_completed(0):  # stopping it in mid-job raises an error
                await anyio.sleep(0.01)
            await anyio.sleep(0.1)
            group.cancel_scope.cancel()

    async def has_completed(self, count: int) -> bool:
        return bool(await self.client.queue_size() == 0)
