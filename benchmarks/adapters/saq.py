import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import saq
from psycopg_pool import AsyncConnectionPool
from saq.queue.postgres import PostgresQueue

from benchmarks.adapters.base import POOL_SIZE, Adapter, Payload
from benchmarks.starts import starts


async def noop(context: object, *, user_id: int, email: str, subject: str) -> None:
    await starts.record_and_suspend()


class Saq(Adapter):
    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        # The pool that saq would make spends a round trip on checking each connection it lends.
        async with AsyncConnectionPool(
            self.url, min_size=4, max_size=POOL_SIZE, kwargs={"autocommit": True}, open=False
        ) as pool:
            self.queue = PostgresQueue(pool=pool)
            await self.queue.connect()
            try:
                yield
            finally:
                await self.queue.disconnect()

    async def enqueue(self, payload: Payload) -> None:
        await self.queue.enqueue("noop", **payload)

    @asynccontextmanager
    async def worker(self, concurrency: int) -> AsyncIterator[None]:
        worker = saq.Worker(self.queue, functions=[noop], concurrency=concurrency)
        running = asyncio.create_task(worker.start())
        try:
            yield
        finally:
            await worker.stop()
            await running

    async def has_completed(self, count: int) -> bool:
        async with self.queue.pool.connection() as connection:
            rows = await connection.execute(
                "SELECT count(*) FROM saq_jobs WHERE status = 'complete'"
            )
            return bool(await rows.fetchone() == (count,))
