import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import procrastinate

from benchmarks.adapters.base import POOL_SIZE, Adapter, Payload
from benchmarks.starts import starts


async def noop(user_id: int, email: str, subject: str) -> None:
    await starts.record_and_suspend()


class Procrastinate(Adapter):
    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        connector = procrastinate.PsycopgConnector(
            conninfo=self.url,
            min_size=2,
            max_size=POOL_SIZE,
            # Each of its calls is one statement, so this spares it a BEGIN and a COMMIT.
            configure=lambda connection: connection.set_autocommit(True),
        )
        self.app = procrastinate.App(connector=connector)
        self.task = self.app.task(name="noop")(noop)
        async with self.app.open_async():
            yield

    async def install(self) -> None:
        await self.app.schema_manager.apply_schema_async()

    async def enqueue(self, payload: Payload) -> None:
        await self.task.defer_async(**payload)

    async def enqueue_many(self, payloads: list[Payload]) -> None:
        await self.task.batch_defer_async(*payloads)

    @asynccontextmanager
    async def worker(self, concurrency: int) -> AsyncIterator[None]:
        running = asyncio.create_task(
            self.app.run_worker_async(concurrency=concurrency, install_signal_handlers=False)
        )
        try:
            yield
        finally:
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running

    async def has_completed(self, count: int) -> bool:
        row = await self.app.connector.execute_query_one_async(
            "SELECT count(*) FROM procrastinate_jobs WHERE status = 'succeeded'"
        )
        return bool(row["count"] == count)
