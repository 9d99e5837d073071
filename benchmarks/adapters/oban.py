from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import oban
import oban.schema
from psycopg_pool import AsyncConnectionPool

from benchmarks.adapters.base import POOL_SIZE, Adapter, Payload
from benchmarks.starts import starts


@oban.worker()
class Noop:
    async def process(self, job: oban.Job) -> None:
        await starts.record_and_suspend()


class Oban(Adapter):
    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        # Autocommit spares a single enqueue its BEGIN and COMMIT.
        async with AsyncConnectionPool(
            self.url, min_size=2, max_size=POOL_SIZE, kwargs={"autocommit": True}, open=False
        ) as self.pool:
            self.client = oban.Oban(pool=self.pool)
            yield

    async def install(self) -> None:
        await oban.schema.install(self.pool)

    async def enqueue(self, payload: Payload) -> None:
        await self.client.enqueue(Noop.new(payload))

    async def enqueue_many(self, payloads: list[Payload]) -> None:
        jobs = [Noop.new(payload) for payload in payloads]
        async with self.pool.connection() as connection, connection.transaction():
            await self.client.enqueue_many(jobs, conn=connection)

    def worker(self, concurrency: int) -> AbstractAsyncContextManager[object]:
        # By default it pauses about 5 ms between fetches while any job runs.
        queue = {"limit": concurrency, "debounce_interval": 0}
        return oban.Oban(pool=self.pool, queues={"default": queue})

    async def has_completed(self, count: int) -> bool:
        async with self.pool.connection() as connection:
            rows = await connection.execute(
                "SELECT count(*) FROM oban_jobs WHERE state = 'completed'"
            )
            return bool(await rows.fetchone() == (count,))
