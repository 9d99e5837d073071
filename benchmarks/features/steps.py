"""Steps in the worker, beside DBOS and Absurd; races; and live output."""

import asyncio
import gc
import multiprocessing
import statistics
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

from benchmarks.features import step_peers
from benchmarks.features.flows import Sequence
from benchmarks.features.kit import Figure, Figures, completed, fill, is_postgres, plain, seconds
from queuety_async import Job, Queuety, Signal, Sleep, Workflow, current_job


@dataclass
class Steps(Workflow):
    steps: int

    async def handle(self) -> None:
        for _ in range(self.steps):
            await self.step(step_peers.nothing)


@dataclass
class Sleeper(Workflow):
    async def handle(self) -> None:
        await self.step(step_peers.nothing)
        await self.sleep(86400)


@dataclass
class Race(Workflow):
    async def handle(self) -> None:
        (child,) = plain(1)
        await self.race(child=child, stop=Signal("stop"), late=Sleep(600))


@dataclass
class Talk(Job):
    handler_name = "talk"
    values: int
    pause: float = 0

    async def handle(self) -> None:
        for _ in range(self.values):
            await current_job().emit(time.time())
            if self.pause:
                await asyncio.sleep(self.pause)


async def drained(app: Queuety, jobs: list[Job], children: int = 0) -> float:
    """Seconds from a running worker's first sight of these jobs until all are stored as done."""
    await app.pause("default")
    goal = await completed(app) + len(jobs) + children
    *_, last = await app.batch(jobs)
    began = time.monotonic()
    await app.resume("default")
    await app.result(last)
    while await completed(app) < goal:
        await asyncio.sleep(0.002)
    return time.monotonic() - began


async def steps(url: str) -> Figures:
    async def ours(workflows: int, steps: int) -> float:
        async with app.worker():
            return workflows * steps / await drained(app, [Steps(steps)] * workflows)

    on_postgres = is_postgres(url)
    async with Queuety(url) as app:
        systems = {"queuety-async": ours, "DBOS": await step_peers.dbos(url)}
        if on_postgres:
            systems["Absurd"] = await step_peers.absurd(url)
        for workflows, each, goal in (
            (1, 500, 2 if on_postgres else 4),
            (500, 5, 10 if on_postgres else None),
        ):
            runs = [[await run(workflows, each) for run in systems.values()] for _ in range(3)]
            own, *peers = rates = [statistics.median(column) for column in zip(*runs, strict=True)]
            for name, rate in zip(systems, rates, strict=True):
                yield Figure(f"{workflows} x {each} steps: {name}", rate, "steps/s")
            yield Figure("  against the fastest peer", own / max(peers), "x", at_least=goal)


async def long_workflows(url: str) -> Figures:
    async with Queuety(url) as app, app.worker():
        short, long = [await drained(app, [Steps(count)]) for count in (1000, 10_000)]
        yield Figure("10,000 calls of step()", long, "s")
        yield Figure("  against 1,000", long / short, "x", at_most=12)
        yield Figure(
            "500 sequential children", 500 / await drained(app, [Sequence(500)], 500), "/s"
        )
        took = await drained(app, [Sequence(5)] * 500, 2500)
        yield Figure("500 workflows of 5 children", 2500 / took, "/s")
        yield Figure(
            "1,000 races that a child wins", await drained(app, [Race()] * 1000, 1000), "s"
        )


async def sleepers(url: str) -> Figures:
    async with Queuety(url) as app, app.worker() as worker:
        tracemalloc.start()
        for total in (10_000, 100_000):
            await fill(app, [Sleeper()] * (total - worker.attempts))
            while worker.attempts < total or (await app.stats())["processing"]:
                await asyncio.sleep(0.1)
            gc.collect()
            held = tracemalloc.get_traced_memory()[0] / 1e6
            yield Figure(f"Python's memory with {total:,} sleeping workflows", held, "MB")


def flush(url: str) -> None:
    async def work() -> None:
        async with Queuety(url) as app:
            await app.flush()

    asyncio.run(work())


async def output(url: str) -> Figures:
    async def delays(job_id: int) -> list[float]:
        return [(time.time() - event.value) * 1000 async for event in app.watch(job_id)]

    async with Queuety(url) as app:
        async with app.worker():
            for count in (10_000, 100_000):
                took = await seconds(app.result(job_id := await Talk.dispatch(count)))
                yield Figure(f"{count:,} calls of emit() in one job", took, "s")
                yield Figure("  reading them", await seconds(delays(job_id)), "s")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as elsewhere:
            for jobs, watchers in ((1, 1), (1, 1000), (100, 10)):
                ids = await app.batch([Talk(40, 0.1)] * jobs)
                worker = asyncio.wrap_future(elsewhere.submit(flush, url))
                seen = await asyncio.gather(*map(delays, ids * watchers))
                await worker
                cuts = statistics.quantiles([ms for each in seen for ms in each], n=100)
                name = f"{jobs} jobs with {watchers:,} watchers each, in another process"
                yield Figure(f"{name}: median", cuts[49], "ms", at_most=50)
                yield Figure("  p99", cuts[98], "ms")


SCENARIOS = {
    "steps": steps,
    "long-workflows": long_workflows,
    "sleepers": sleepers,
    "output": output,
}
