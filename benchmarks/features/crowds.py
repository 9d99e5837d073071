"""Jobs that cannot run yet must not slow those that can."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from benchmarks.adapters.queuety import Noop
from benchmarks.features.kit import (
    Figure,
    Figures,
    control,
    fill,
    pick_up,
    plain,
    ratio,
    usual_drain,
)
from benchmarks.starts import starts
from queuety_async import Job, Queuety, Workflow

CROWD = 100_000


@dataclass
class Tenant(Job):
    tenant: int
    limit: int

    @property
    def concurrency_group(self) -> str:
        return f"tenant {self.tenant}"

    @property
    def concurrency_limit(self) -> int:
        return self.limit

    async def handle(self) -> None:
        starts.record()


@dataclass
class Occupy(Tenant):
    queue = "occupiers"
    timeout = 3600

    async def handle(self) -> None:
        starts.record()
        await asyncio.Event().wait()


@dataclass
class Sleeper(Workflow):
    async def handle(self) -> None:
        await self.sleep(86400)


async def beside(crowd: str, gather: Callable[[Queuety], Awaitable[object]], url: str) -> Figures:
    async with (
        Queuety(url, shutdown_grace=0) as app,
        app.worker("occupiers", concurrency=10_000),
        control(url) as empty,
    ):
        await gather(app)
        slower = await ratio(pick_up, app, empty)
        yield Figure(f"pick-up beside 100,000 {crowd}", slower, "x", at_most=2)
        kept = await ratio(usual_drain, app, empty)
        yield Figure(f"drain beside 100,000 {crowd}", kept, "x", at_least=0.8)


async def held(app: Queuety) -> None:
    occupied = starts.expect(10_000)
    await fill(app, (Occupy(tenant, 1) for tenant in range(10_000)))
    await occupied
    await fill(app, (Tenant(n % 10_000, 1) for n in range(CROWD)))


async def delayed(app: Queuety) -> None:
    await fill(app, (app.dispatch(job).delay(86400) for job in plain(CROWD)))


async def dependent(app: Queuety) -> None:
    parent = await app.dispatch(Noop(0, "", "")).delay(86400)
    await fill(app, (app.dispatch(job).after(parent) for job in plain(CROWD)))


async def sleeping(app: Queuety) -> None:
    await fill(app, (Sleeper() for _ in range(CROWD)))
    await app.flush()


SCENARIOS = {
    "held": partial(beside, "held in 10,000 full groups", held),
    "delayed": partial(beside, "delayed", delayed),
    "dependent": partial(beside, "waiting on a parent", dependent),
    "sleeping": partial(beside, "sleeping workflows", sleeping),
}
