"""How long an unrelated limited job waits, in a worker of its own, beside something slow."""

import asyncio
import logging
import multiprocessing
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import asyncpg

from benchmarks.features import kit
from benchmarks.features.kit import Figure, Figures
from queuety_async import Bury, Job, Queuety, Workflow, current_job

Disturbance = Callable[[Queuety], Awaitable[object]]


class Probe(Job):
    """It fails once, so that it needs a unit of work as well as the exchange."""

    queue = "probes"
    concurrency_group, concurrency_limit = "probes", 1
    rate_limit = (10_000_000, 3600)
    backoff = 0

    async def handle(self) -> None:
        if current_job().attempt == 1:
            raise ValueError("as planned")


class Blocker(Job):
    concurrency_group, concurrency_limit = "blockers", 50

    async def handle(self) -> None:
        time.sleep(0.02)


class Idle(Job):
    queue = "unserved"

    async def handle(self) -> None: ...


class Lingering(Job):
    async def handle(self) -> None:
        async with current_job().transaction():
            await Idle.dispatch()
            await asyncio.sleep(3)


class Budgeted(Workflow):
    max_cost_units = 100

    async def handle(self) -> None:
        await self.run_all([Lingering(), Nested()])


class Nested(Workflow):
    async def handle(self) -> None:
        await self.sleep(0.5)
        await self.run(Blocker())


@dataclass
class Heavy(Job):
    text: str

    async def handle(self) -> None:
        raise Bury("as planned")


class Wide(Workflow):
    async def handle(self) -> None:
        await self.run_all([Idle()] * 100_000)


def flushing(jobs: Callable[[], list[Job]]) -> Disturbance:
    async def disturb(app: Queuety) -> None:
        await app.batch(jobs())
        await app.flush("default", wait=True)

    return disturb


async def heavy(app: Queuety) -> None:
    for _ in range(100):
        await Heavy.dispatch("x" * (16 * 1024 * 1024 - 100))
    await app.flush("default")


async def open_unique(app: Queuety) -> None:
    connection = await asyncpg.connect(app.settings.database_url)
    async with connection.transaction():
        await Idle.dispatch().unique().using(connection)
        await asyncio.gather(*(Idle.dispatch().unique() for _ in range(200)), asyncio.sleep(3))
    await connection.close()


async def full_window(app: Queuety) -> None:
    """The probes' own rate gets 900,000 starts, each in a row of its own."""
    gate, url = f"rate:3600:{__name__}.Probe", app.settings.database_url or ""
    for _ in range(90):
        await kit.sql(
            url,
            f"""with recursive starts (n) as (
                select 1 union all select n + 1 from starts where n < 10000
            )
            insert into queuety.charges select '{gate}', 1, {time.time() + 3000} from starts""",
        )
        await kit.sql(url, f"update queuety.gates set used = used + 10000 where name = '{gate}'")
        await asyncio.sleep(0.02)
    await asyncio.sleep(2)


async def cancelling(app: Queuety) -> None:
    parent = await Idle.dispatch()
    await kit.fill(app, (Idle.dispatch().after(parent) for _ in range(100_000)))
    await app.flush("default")
    await app.cancel(parent)


async def by_filter(app: Queuety) -> None:
    await kit.fill(app, (Idle.dispatch() for _ in range(100_000)))
    await app.cancel_all(handler="Idle")
    await app.delete_all(handler="Idle")


# For each, whether it is measured on SQLite too, where one long write holds up all others.
DISTURBANCES: dict[str, tuple[Disturbance, bool]] = {
    "handlers that block for 20 ms": (flushing(lambda: [Blocker()] * 300), True),
    "an open transaction under a budget": (flushing(lambda: [Budgeted()]), False),
    "100 failing jobs of 16 MiB": (heavy, True),
    "ten fan-outs to 100,000": (flushing(lambda: [Wide()] * 10), False),
    "an open unique().using()": (open_unique, False),
    "900,000 starts in its rate window": (full_window, True),
    "cancelling 100,000 dependants": (cancelling, True),
    "cancelling and deleting 100,000 by filter": (by_filter, True),
}


def disturb(name: str, url: str) -> None:
    async def main() -> None:
        async with Queuety(url) as app:
            await DISTURBANCES[name][0](app)

    logging.getLogger("queuety_async").addHandler(logging.NullHandler())
    asyncio.run(main())


async def beside(name: str, url: str) -> Figures:
    if not (kit.is_postgres(url) or DISTURBANCES[name][1]):
        return
    app, waits = Queuety(url), []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        async with app.worker("probes"):
            await app.result(await Probe.dispatch())
            disturbing = process.submit(disturb, name, url)
            while not disturbing.done():
                began = time.monotonic()
                await app.result(await Probe.dispatch())
                waits.append(time.monotonic() - began)
                await asyncio.sleep(0.02)
        disturbing.result()
    # On SQLite each of the job's six commits may wait for one of the other process's.
    target = 0.25 if kit.is_postgres(url) else None
    yield Figure(f"longest limited job beside {name}", max(waits), "s", at_most=target)


SCENARIOS = {f"isolation-{n}": partial(beside, name) for n, name in enumerate(DISTURBANCES, 1)}
