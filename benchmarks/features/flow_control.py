"""Fairness, order, debouncing, collecting, expiry and saved schedules."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from benchmarks.features import kit, limited
from benchmarks.features.kit import Figure, Figures
from benchmarks.features.limited import Suspending, in_batches
from queuety_async import Job, JobStatus, Queuety

KEYS = 200


class Fair(Suspending):
    @property
    def fair_key(self) -> int:
        return self.number


class Ordered(Suspending):
    @property
    def order_key(self) -> int:
        return self.number


class OrderedAndFair(Ordered, Fair):
    pass


class FairInAGroup(Fair):
    concurrency_limit = 50


@dataclass
class Embed(Job):
    texts: list[str]

    async def handle(self) -> None: ...


WORKLOADS: limited.Workloads = {
    "fair over 200 keys": (in_batches(lambda n: Fair(n % KEYS)), 0.6),
    "fair, all of one key": (in_batches(lambda n: Fair(0)), None),
    "fair, a key for each job": (in_batches(Fair), None),
    "fair over 200 keys, in one group of 50": (in_batches(lambda n: FairInAGroup(n % KEYS)), None),
    "ordered over 200 keys": (in_batches(lambda n: Ordered(n % KEYS)), 0.3),
    "ordered and fair over 200 keys": (in_batches(lambda n: OrderedAndFair(n % KEYS)), None),
}


async def per_second(call: Callable[[int], Awaitable[object]], count: int, callers: int) -> float:
    numbers = iter(range(count))

    async def caller() -> None:
        for number in numbers:
            await call(number)

    return count / await kit.seconds(asyncio.gather(*(caller() for _ in range(callers))))


async def merging(url: str) -> Figures:
    async with Queuety(url) as app:

        def debounce(run: str, keys: int, number: int) -> Awaitable[int]:
            return app.dispatch(Suspending(number)).debounce(f"{run} {number % keys}", 600)

        def collect(run: str, size: int, number: int) -> Awaitable[int]:
            return app.dispatch(Embed(["x" * 500])).collect(run, "texts", size, 600)

        for callers, count in ((1, 2000), (100, 40_000)):
            for keys in (10, 1000):
                name = f"debounce over {keys:,} keys, {callers} at a time"
                yield Figure(
                    name, await per_second(partial(debounce, name, keys), count, callers), "/s"
                )
            for size in (64, 10_000):
                name = f"collect into jobs of {size:,}, {callers} at a time"
                yield Figure(
                    name, await per_second(partial(collect, name, size), count, callers), "/s"
                )


async def newcomer(app: Queuety, job: Callable[[int], Job], concurrency: int = 100) -> float:
    """The median milliseconds from the dispatch of a new key's job to its result."""
    async with app.worker(concurrency=concurrency):
        await asyncio.sleep(1)
        waits = [await kit.seconds(app.result(await app.dispatch(job(-n)))) for n in range(1, 8)]
    return statistics.median(waits) * 1000


async def fairness_at_scale(url: str) -> Figures:
    class Rated(Fair):
        rate_limit = (100, 0.1, "shared")

    crowds: dict[str, tuple[Callable[[int], Job], int, int]] = {
        "a million jobs of one key": (Fair, 1_000_000, 1),
        "500,000 jobs of one key under a shared rate": (Rated, 500_000, 1),
        "a million jobs of 100,000 keys": (Fair, 1_000_000, 100_000),
    }
    for number, (name, (job, count, keys)) in enumerate(crowds.items()):
        own = {"schema": f"crowd{number}"} if kit.is_postgres(url) else {}
        async with Queuety(url if own else f"{url}{number}", **own) as app:
            await kit.fill(app, (job(n % keys) for n in range(count)))
            yield Figure(f"a new key's job, behind {name}", await newcomer(app, job), "ms")


async def stuck_and_expired(url: str) -> Figures:
    async with Queuety(url) as app, kit.control(url) as empty:
        await app.dispatch(Ordered(0)).delay(3600)
        await kit.fill(app, (Ordered(0) for _ in range(300_000)))

        def drain(own: Queuety) -> Awaitable[float]:
            return limited.rate(own, in_batches(lambda n: Ordered(n % KEYS + 1)))

        yield Figure(
            "ordered, beside a stuck key of 300,000", await kit.ratio(drain, app, empty), "x"
        )
        await kit.fill(empty, (empty.dispatch("unserved").expires(0.001) for _ in range(100_000)))
        yield Figure("expiring 100,000 jobs", await kit.seconds(empty.flush("other")), "s")


async def saved_schedules(url: str) -> Figures:
    async def idle_cost(own: Queuety) -> float:
        async with own.worker():
            await kit.until_quiet()
            before = time.process_time()
            await asyncio.sleep(10)
            return (time.process_time() - before) * 10

    async with Queuety(url) as app:
        app.register("digest", lambda payload: None)

        def save(number: int) -> Awaitable[None]:
            return app.save_schedule(f"digest:{number}", "digest", cron=f"{number % 60} 7 1 7 *")

        yield Figure("an idle worker, with no schedule", await idle_cost(app), "% core")
        yield Figure("save_schedule, 100 at a time", await per_second(save, 100_000, 100), "/s")
        yield Figure("an idle worker, with 100,000 saved", await idle_cost(app), "% core")
        await app._runtime.database.storage.advance(366 * 86400)
        yield Figure("ticking them all", await kit.seconds(app.flush("other")), "s")
        assert (await app.stats())[JobStatus.PENDING] == 100_000


SCENARIOS = {
    "flow-shares": partial(limited.shares, workloads=WORKLOADS),
    "merging": merging,
    "fairness": fairness_at_scale,
    "stuck": stuck_and_expired,
    "saved-schedules": saved_schedules,
}
