from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import awa

from benchmarks.adapters.base import POOL_SIZE, Adapter, Payload
from benchmarks.starts import starts


@dataclass
class Noop:
    user_id: int
    email: str
    subject: str


async def noop(job: awa.Job) -> None:
    await starts.record_and_suspend()


class Awa(Adapter):
    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        async with awa.AsyncClient(self.url, max_connections=POOL_SIZE) as self.client:
            self.client.task(Noop)(noop)
            yield

    async def install(self) -> None:
        await self.client.migrate()
        await self.client.install_queue_storage()

    async def enqueue(self, payload: Payload) -> None:
        await self.client.insert(Noop(**payload))

    async def enqueue_many(self, payloads: list[Payload]) -> None:
        await self.client.enqueue_many_copy([Noop(**payload) for payload in payloads])

    @asynccontextmanager
    async def worker(self, concurrency: int) -> AsyncIterator[None]:
        queue = {"name": "default", "max_workers": concurrency, "claimers": 2}
        await self.client.start([queue], poll_interval_ms=10)
        try:
            yield
        finally:
            await self.client.shutdown()

    async def has_completed(self, count: int) -> bool:
        return (await self.client.list_jobs(state="running", limit=1)) == []
