"""Celery has no async API. Its calls are made on the event loop, which spares it a thread hop."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import celery
import redis
from celery.contrib.testing.worker import start_worker

from benchmarks.adapters.base import Adapter, Payload
from benchmarks.starts import starts


def noop(user_id: int, email: str, subject: str) -> None:
    starts.record()


class Celery(Adapter):
    @asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        with celery.Celery(broker=self.url) as self.app, redis.from_url(self.url) as self.redis:
            self.task = self.app.task(name="noop", ignore_result=True)(noop)
            yield

    async def enqueue(self, payload: Payload) -> None:
        self.task.delay(**payload)

    async def enqueue_many(self, payloads: list[Payload]) -> None:
        with self.app.producer_or_acquire() as producer:
            for payload in payloads:
                self.task.apply_async(kwargs=payload, producer=producer)

    @asynccontextmanager
    async def worker(self, concurrency: int) -> AsyncIterator[None]:
        # The solo pool is its fastest for jobs that do nothing: they go to no thread or process.
        with start_worker(
            self.app, pool="solo", prefetch_multiplier=concurrency, perform_ping_check=False
        ):
            yield

    async def has_completed(self, count: int) -> bool:
        return bool(self.redis.llen("celery") == self.redis.hlen("unacked") == 0)
