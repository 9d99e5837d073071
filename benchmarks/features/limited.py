"""Drains that use limits, retries or dependencies, each as a share of the plain drain beside it."""

import asyncio
import statistics
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from benchmarks.features import kit
from benchmarks.features.kit import Figure, Figures
from benchmarks.starts import starts
from queuety_async import CallNext, Job, Middleware, Queuety, RunningJob, current_job

JOBS = 20_000
GROUPS = 200


@dataclass
class Suspending(Job):
    number: int

    async def handle(self) -> None:
        await asyncio.sleep(0)
        starts.record()


@dataclass
class Grouped(Suspending):
    concurrency_limit = 5

    @property
    def concurrency_group(self) -> str:
        return f"tenant:{self.number}"


class Rated(Suspending):
    rate_limit = (10_000_000, 60)


class Flaky(Suspending):
    backoff = 0

    async def handle(self) -> None:
        if self.number % 5 == 0 and current_job().attempt == 1:
            await asyncio.sleep(0)
            raise ValueError("as planned")
        await super().handle()


class Passing(Middleware):
    async def handle(self, job: RunningJob, call_next: CallNext) -> None:
        await call_next(job)


class Wrapped(Suspending):
    def middleware(self) -> list[Middleware]:
        return [Passing()]


def in_batches(make: Callable[[int], Job]) -> Callable[[Queuety], Awaitable[object]]:
    return lambda app: kit.fill(app, map(make, range(JOBS)))


async def chains(app: Queuety) -> None:
    for start in range(0, JOBS, 500):
        firsts = range(start, start + 500, 5)
        await asyncio.gather(*(app.chain(map(Suspending, range(n, n + 5))) for n in firsts))


type Workloads = dict[str, tuple[Callable[[Queuety], Awaitable[object]], float | None]]

WORKLOADS: Workloads = {
    "200 groups of 5, interleaved": (in_batches(lambda n: Grouped(n % GROUPS)), 0.4),
    "the same in one batch": (lambda app: app.batch(Grouped(n % GROUPS) for n in range(JOBS)), 0.4),
    "the same, a group at a time": (in_batches(lambda n: Grouped(n * GROUPS // JOBS)), 0.3),
    "a rate that is not reached": (in_batches(Rated), 0.5),
    "20% fail once": (in_batches(Flaky), 0.5),
    "chains of five": (chains, 0.45),
    "a middleware() with no limit": (in_batches(Wrapped), None),
}


async def rate(app: Queuety, fill: Callable[[Queuety], Awaitable[object]]) -> float:
    await fill(app)
    return await kit.drain_stored(app, JOBS)


async def shares(url: str, workloads: Workloads = WORKLOADS) -> Figures:
    async with Queuety(url) as app:
        plain = []
        for name, (fill, target) in workloads.items():
            ratios = []
            for _ in range(3):
                plain.append(await rate(app, in_batches(Suspending)))
                ratios.append(await rate(app, fill) / plain[-1])
            yield Figure(f"drain: {name}", statistics.median(ratios), "of plain", at_least=target)
        yield Figure("drain: plain jobs that suspend once", statistics.median(plain), "jobs/s")


SCENARIOS = {"shares": shares}
