"""Ours, in both job styles, with default settings: synced commits, history kept, timeouts on."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from benchmarks.adapters.base import Adapter, Payload
from benchmarks.starts import starts
from queuety_async import Job, JobStatus, Queuety


@dataclass
class Noop(Job):
    user_id: int
    email: str
    subject: str

    async def handle(self) -> None:
        await starts.record_and_suspend()


async def noop(payload: Payload) -> None:
    await starts.record_and_suspend()


class QueuetyAdapter(Adapter):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.app = Queuety(url)

    def connect(self) -> AbstractAsyncContextManager[object]:
        return self.app

    def worker(self, concurrency: int) -> AbstractAsyncContextManager[object]:
        return self.app.worker(concurrency=concurrency)

    async def has_completed(self, count: int) -> bool:
        return (await self.app.stats())[JobStatus.COMPLETED] == count


class ClassStyle(QueuetyAdapter):
    async def enqueue(self, payload: Payload) -> None:
        await Noop.dispatch(**payload)

    def enqueue_blocking(self, payload: Payload) -> None:
        Noop.dispatch(**payload).blocking()

    async def enqueue_many(self, payloads: list[Payload]) -> None:
        await self.app.batch([Noop(**payload) for payload in payloads])


class HandlerStyle(QueuetyAdapter):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.app.register("noop", noop)

    async def enqueue(self, payload: Payload) -> None:
        await self.app.dispatch("noop", payload)

    def enqueue_blocking(self, payload: Payload) -> None:
        self.app.dispatch("noop", payload).blocking()

    async def enqueue_many(self, payloads: list[Payload]) -> None:
        await self.app.batch([{"handler": "noop", "payload": payload} for payload in payloads])
