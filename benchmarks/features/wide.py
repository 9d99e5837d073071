"""Everyday variations, each at one size and at ten times that. The two rates should be alike."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import aiosqlite
import asyncpg
from pydantic import BaseModel

from benchmarks.features import kit
from benchmarks.features.kit import Figure, Figures, drain, fill, plain, seconds
from benchmarks.starts import starts
from queuety_async import Bury, CallNext, Job, Middleware, Queuety, RunningJob, current_job

Variation = Callable[[Queuety, int], Awaitable[object]]


class Recorded(Job):
    async def handle(self) -> None:
        await starts.record_and_suspend()


@dataclass
class Text(Recorded):
    body: str


@dataclass
class Item:
    sku: str
    quantity: int


@dataclass
class Nested(Recorded):
    placed: datetime
    items: list[Item]


class Customer(BaseModel):
    name: str
    tags: list[str]


@dataclass
class Modelled(Recorded):
    customer: Customer


class Threaded(Job):
    def handle(self) -> None:
        starts.record()


class Passing(Middleware):
    async def handle(self, job: RunningJob, call_next: CallNext) -> None:
        await call_next(job)


class Wrapped(Recorded):
    def middleware(self) -> list[Middleware]:
        return [Passing(), Passing()]


class Rated(Recorded):
    rate_limit = (1_000_000, 60)


class Flaky(Job):
    backoff = 0

    async def handle(self) -> None:
        if current_job().id % 5 == 0 and current_job().attempt == 1:
            raise ValueError("as planned")
        await starts.record_and_suspend()


class Doomed(Job):
    async def handle(self) -> None:
        raise Bury("as planned")


def draining(make: Callable[[int], Any], **worker: Any) -> Variation:
    return lambda app, count: drain(app, map(make, range(count)), **worker)


async def many_handlers(app: Queuety, count: int) -> None:
    await drain(app, ({"handler": f"handler {n % 200}"} for n in range(count)))


async def many_queues(app: Queuety, count: int) -> None:
    jobs = (
        app.dispatch(job).on_queue(f"queue {n % 50}").with_priority(n // 50 % 4)
        for n, job in enumerate(plain(count))
    )
    await drain(app, jobs, queues=[f"queue {n}" for n in range(50)])


async def concurrently(calls: Iterable[Callable[[], Awaitable[object]]]) -> None:
    async def keep_calling() -> None:
        for call in remaining:
            await call()

    remaining = iter(calls)
    await asyncio.gather(*(keep_calling() for _ in range(100)))


async def unique(app: Queuety, count: int) -> None:
    await concurrently(app.dispatch(job).on_queue("unserved").unique for job in plain(count))


async def results(app: Queuety, count: int) -> None:
    async def round_trip() -> None:
        await app.result(await Recorded.dispatch())

    async with app.worker():
        await concurrently(round_trip for _ in range(count))


async def using(app: Queuety, count: int) -> None:
    url = app.settings.database_url or ""
    postgres = kit.is_postgres(url)
    connection = await (asyncpg.connect(url) if postgres else aiosqlite.connect(url[10:]))
    for job in plain(count):
        await connection.execute("begin")
        await app.dispatch(job).on_queue("unserved").using(connection)
        await connection.execute("commit")
    await connection.close()


async def blocking(app: Queuety, count: int) -> None:
    sends = (app.dispatch(job).on_queue("unserved").blocking() for job in plain(count))
    await asyncio.to_thread(list, sends)


async def chains(app: Queuety, count: int) -> None:
    await concurrently(app.chain(plain(5)).dispatch for _ in range(count // 5))
    await kit.drain_stored(app, count)


ITEMS = [Item(f"sku {n}", n) for n in range(10)]
VARIATIONS: dict[str, tuple[int, Variation]] = {
    "plain": (5000, lambda app, count: drain(app, plain(count))),
    "1 KB payloads": (2000, draining(lambda n: Text(f"{n:>8}" * 125))),
    "100 KB payloads": (100, draining(lambda n: Text(f"{n:>8}" * 12_500))),
    "nested payloads": (2000, draining(lambda n: Nested(datetime.now(UTC), ITEMS))),
    "Pydantic payloads": (2000, draining(lambda n: Modelled(Customer(name=str(n), tags=["a"])))),
    "plain def handlers": (1000, draining(lambda n: Threaded())),
    "two middleware": (2000, draining(lambda n: Wrapped())),
    "20% fail once": (2000, draining(lambda n: Flaky())),
    "a rate limit": (2000, draining(lambda n: Rated())),
    "4 priorities on 50 queues": (2000, many_queues),
    "200 handlers": (2000, many_handlers),
    "chains of 5": (1000, chains),
    "awaited results, 100 at once": (1000, results),
    "unique(), 100 at once, no drain": (1000, unique),
    "using(), one by one, no drain": (100, using),
    "blocking(), one by one, no drain": (100, blocking),
}


async def record(payload: object) -> None:
    await starts.record_and_suspend()


async def variations(url: str) -> Figures:
    app = Queuety(url)
    for number in range(200):
        app.register(f"handler {number}", record)
    async with app:
        for name, (usual, variation) in VARIATIONS.items():
            for count in (usual, 10 * usual):
                rate = count / await seconds(variation(app, count))
                yield Figure(f"enqueue and drain: {name}, {count:,}", rate, "jobs/s")


async def upkeep(url: str) -> Figures:
    async with Queuety(url) as app:
        for count in (10_000, 100_000):
            await drain(app, plain(count))
            yield Figure(f"purge of {count:,}", await seconds(app.purge(0)), "s")
        for count in (10_000, 100_000):
            queue = f"doomed {count}"
            await fill(app, (Doomed.dispatch().on_queue(queue) for _ in range(count)))
            await app.flush(queue)
            yield Figure(f"retry_buried of {count:,}", await seconds(app.retry_buried()), "s")


SCENARIOS = {"variations": variations, "upkeep": upkeep}
