import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg
from pgqueuer import Job, Queries, QueueManager

from benchmarks.adapters.base import POOL_SIZE, Adapter, Payload
from benchmarks.starts import starts


async def noop(job: Job) -> None:
    # The other systems decode the payload before they call the job.
    json.loads(job.payload or b"")
    await starts.record_and_suspend()


async def skip_reset(connection: asyncpg.Connection) -> None:
    """asyncpg's own reset would cost pgqueuer a round trip after each statement."""


class Pgqueuer(Adapter):
    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        async with asyncpg.create_pool(
            self.url, min_size=POOL_SIZE, max_size=POOL_SIZE, reset=skip_reset
        ) as self.pool:
            self.queries = Queries.from_asyncpg_pool(self.pool)
            yield

    async def install(self) -> None:
        await self.queries.install()

    async def enqueue(self, payload: Payload) -> None:
        await self.queries.enqueue("noop", json.dumps(payload).encode())

    async def enqueue_many(self, payloads: list[Payload]) -> None:
        await self.queries.enqueue(
            ["noop"] * len(payloads),
            [json.dumps(payload).encode() for payload in payloads],
            [0] * len(payloads),
        )

    async def prepare_drain(self) -> None:
        # Without statistics it drains 50,000 jobs at a third of the speed. No other peer gains.
        await self.pool.execute("ANALYZE")

    @asynccontextmanager
    async def worker(self, concurrency: int) -> AsyncIterator[None]:
        manager = QueueManager(self.queries)
        manager.entrypoint("noop")(noop)
        # Half the concurrency is the largest batch that it accepts.
        running = asyncio.create_task(
            manager.run(batch_size=concurrency // 2, max_concurrent_tasks=concurrency)
        )
        try:
            yield
        finally:
            manager.shutdown.set()
            await running

    async def has_completed(self, count: int) -> bool:
        query = "SELECT count(*) = $1 FROM pgqueuer_log WHERE status = 'successful'"
        return bool(await self.pool.fetchval(query, count))
