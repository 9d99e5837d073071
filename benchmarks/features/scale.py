"""Big tables, bad statistics, old snapshots and long runs."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import asyncpg
import httpx

from benchmarks.features import kit, processes
from benchmarks.features.kit import Figure, Figures, drain, fill, pick_up, plain, sql, usual_drain
from benchmarks.measure import measure
from benchmarks.starts import starts
from queuety_async import Bury, Job, Queuety, Snooze, current_job
from queuety_async.dashboard import create_app

FILTERS = (
    "status=pending",
    "status=processing",
    "status=buried",
    "queue=rare",
    "meta=tenant=a",
    "search=absent",
)
PAGES = (
    "/",
    "/jobs",
    *(f"/jobs?{one}" for one in FILTERS),
    "/jobs/1",
    "/limits",
    "/workers",
    "/schedules",
)
# Those with None read a bounded part of the jobs: as many as a second allows, or the newest.
BOUNDS = {"status": 1.5, "page /jobs?search=absent": None, "page /limits": None}
BOOKKEEPING = ("tallies", "gates", "charges", "claims", "alarms", "links", "notices", "figures")


@dataclass
class Nap(Job):
    async def handle(self) -> None:
        await asyncio.sleep(0.1)
        starts.record()


@dataclass
class Mixed(Job):
    number: int
    backoff = 0

    @property
    def concurrency_group(self) -> str | None:
        return f"group {self.number}" if self.number % 10 == 0 else None

    @property
    def rate_limit(self) -> tuple[int, float, str] | None:
        return (5, 1, f"key {self.number}") if self.number % 10 == 1 else None

    async def handle(self) -> None:
        job, fate = current_job(), random.Random(self.number).random()
        if fate < 0.01:
            raise Bury("as planned")
        if fate < 0.05 and job.attempt == 1:
            raise ValueError("as planned")
        if fate > 0.97 and not job.snoozes:
            raise Snooze(0)


@dataclass
class Declined(Job):
    number: int

    async def handle(self) -> None:
        raise Bury(f"card {self.number} was declined")


async def naps(url: str) -> Figures:
    async with Queuety(url) as app:
        ceiling = min(5000 / 0.1, await usual_drain(app))
        rate = await drain(app, (Nap() for _ in range(100_000)), concurrency=5000)
        yield Figure("5,000 handlers that sleep 100 ms", rate, "jobs/s")
        yield Figure("  against the ideal or the plain drain", rate / ceiling, "x", at_least=0.7)


async def history(url: str) -> Figures:
    async with Queuety(url) as app, kit.control(url) as empty:
        await drain(app, plain(1))
        await kit.multiply_history(app, url, 5_000_000)
        kept = await kit.ratio(usual_drain, app, empty)
        yield Figure("drain on top of five million finished jobs", kept, "x", at_least=0.85)


async def statistics(url: str) -> Figures:
    if not kit.is_postgres(url):
        return
    async with Queuety(url) as app:
        usual = await usual_drain(app)
        await sql(url, "vacuum analyze")
        await pick_up(app)  # so that its plans are made for an empty table
        kept = await usual_drain(app) / usual
        yield Figure("drain of a table analysed while empty", kept, "x", at_least=0.8)
        reader = await asyncpg.connect(url)
        await reader.execute("begin isolation level repeatable read; select 1")
        ours = await drain(app, plain(kit.DRAIN))
        theirs = (await measure("pgqueuer", "drain-100", url, kit.DRAIN))["rate"]
        await reader.close()
        yield Figure("drain under an old snapshot", ours, "jobs/s")
        yield Figure("  against pgqueuer under the same", ours / theirs, "x", at_least=1)


async def looking(url: str) -> Figures:
    """A million finished and a million future jobs, against a thousand in all."""

    async def start_and_stop(app: Queuety) -> None:
        async with app.worker():
            pass

    async def status(app: Queuety) -> None:
        await processes.run(app.settings.database_url or "", "status", schema=app.settings.schema)

    async def get(page: str, app: Queuety) -> None:
        (await browsers[app].get(page)).raise_for_status()

    async def timed(call: Callable[[Queuety], Awaitable[object]], app: Queuety) -> float:
        return await kit.median_seconds(partial(call, app), runs=3)

    async def keep_refreshing() -> None:
        while True:
            await get("/", large)
            await asyncio.sleep(2)

    async def drain_while(watched: bool) -> float:
        watching = asyncio.create_task(keep_refreshing() if watched else asyncio.sleep(0))
        try:
            return await usual_drain(large)
        finally:
            watching.cancel()

    async with Queuety(url) as large, kit.control(url) as small:
        browsers = {}
        for app, future in ((small, 100), (large, 1_000_000)):
            dashboard = httpx.ASGITransport(create_app(app, authorize=lambda request: True))
            browsers[app] = httpx.AsyncClient(transport=dashboard, base_url="http://localhost")
            await app.dispatch(Nap()).on_queue("rare").with_meta(tenant="a")
            await app.flush()
            await drain(app, plain(900))
            if app is large:
                await kit.multiply_history(app, url, 1_000_000)
            await fill(app, (app.dispatch(job).delay(86400) for job in plain(future)))
        if kit.is_postgres(url):
            await sql(url, "vacuum analyze")
        await large.flush()

        calls = {"status": status, "metrics()": Queuety.metrics, "worker start": start_and_stop}
        for name, call in (calls | {f"page {page}": partial(get, page) for page in PAGES}).items():
            slower = await kit.ratio(partial(timed, call), large, small)
            label = f"{name} with two million jobs, {await timed(call, large) * 1000:,.1f} ms"
            yield Figure(label, slower, "x", at_most=BOUNDS.get(name, 3))
        slower = await kit.ratio(pick_up, large, small)
        yield Figure("pick-up with two million jobs", slower, "x", at_most=2)
        kept = await kit.ratio(drain_while, True, False)
        yield Figure("drain with a dashboard open", kept, "x", at_least=0.95)

        await fill(large, (large.dispatch(job).delay(0.001) for job in plain(100_000)))
        rate = await kit.drain_stored(large, 100_000)
        yield Figure("100,000 falling due together", rate, "jobs/s")


async def bulk(url: str) -> Figures:
    """Each action by filter, among as many jobs that do not match."""
    logging.getLogger("queuety_async").setLevel(logging.CRITICAL)
    async with Queuety(url) as app:
        for size in (10_000, 100_000):
            await fill(app, (kind(n) for n in range(size) for kind in (Declined, Mixed)))
            await app.cancel_all(handler="Mixed")
            await app.flush()
            for act in (
                app.count,
                app.buried_groups,
                app.retry_buried,
                app.cancel_all,
                app.delete_all,
            ):
                took = await kit.seconds(act(handler="Declined", search="number"))
                yield Figure(f"{act.__name__} of {size:,}", took, "s")


async def endurance(url: str) -> Figures:
    """Half a million jobs of mixed outcomes, each limited one with a group or key of its own."""
    async with Queuety(url) as app, processes.working(app, url, 1, __name__) as (pid,):
        marks, began = [], time.monotonic()
        for first in range(0, 500_000, 100_000):
            await fill(app, (Mixed(number) for number in range(first, first + 100_000)))
            while (stats := await app.stats())["pending"] or stats["processing"]:
                await asyncio.sleep(0.2)
            await asyncio.sleep(3)
            rows = sum([await sql(url, f"select count(*) from queuety.{t}") for t in BOOKKEEPING])
            marks.append((processes.megabytes(pid, "VmRSS"), processes.descriptors(pid), rows))
        yield Figure("500,000 mixed jobs", time.monotonic() - began, "s")
        for name, early, late in zip(
            ("MB", "open files", "rows"), marks[1], marks[-1], strict=True
        ):
            yield Figure(f"  the worker's {name}: {early:,.0f} after 200,000; at the end", late, "")


app = Queuety()  # the one that the endurance run's worker loads

SCENARIOS = {
    "naps": naps,
    "history": history,
    "statistics": statistics,
    "looking": looking,
    "bulk": bulk,
    "endurance": endurance,
}
