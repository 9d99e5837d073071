"""Workers as processes of their own, started by the command line."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.features.kit import Figure, Figures, completed, fill, plain, sql
from queuety_async import Queuety

app = Queuety()  # the one that the command line's workers load


async def command(url: str, *arguments: str, schema: str = "queuety") -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("queuety-async"), *arguments),
        env=os.environ | {"QUEUETY_DATABASE_URL": url, "QUEUETY_SCHEMA": schema},
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
    )


async def run(url: str, *arguments: str, schema: str = "queuety") -> None:
    assert await (await command(url, *arguments, schema=schema)).wait() == 0, arguments


@asynccontextmanager
async def working(
    queue: Queuety, url: str, count: int, module: str = __name__
) -> AsyncIterator[list[int]]:
    """Yields the workers' process ids once they are all there."""
    process = await command(url, "work", "--app", f"{module}:app", "--workers", str(count))
    try:
        while len(workers := await queue.workers()) < count:
            await asyncio.sleep(0.05)
        yield [worker.pid for worker in workers]
    finally:
        process.send_signal(signal.SIGTERM)
        await process.wait()


async def drain_by(queue: Queuety, url: str, workers: int, jobs: int) -> tuple[float, float]:
    """Jobs a second, and the peak megabytes of a worker."""
    goal = await completed(queue) + jobs
    await queue.pause("default")
    await fill(queue, plain(jobs))
    async with working(queue, url, workers) as pids:
        began = time.monotonic()
        await queue.resume("default")
        while await completed(queue) < goal:
            await asyncio.sleep(0.02 if jobs <= 100_000 else 0.2)
        return jobs / (time.monotonic() - began), max(megabytes(pid, "VmHWM") for pid in pids)


def megabytes(pid: int, measure: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{measure}:")[2].split()[0]) / 1024


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


async def several(url: str) -> Figures:
    async with Queuety(url) as queue:
        one, _ = await drain_by(queue, url, 1, 100_000)
        yield Figure("one `work` process", one, "jobs/s")
        for count in (2, 4):
            rate, _ = await drain_by(queue, url, count, 100_000)
            yield Figure(f"  {count} together", rate / one, "x", at_least=1)
        repeats = await sql(url, "select count(*) from queuety.history where attempts <> 1")
        yield Figure("  jobs that ran twice", repeats, "", at_most=0)


async def idle(url: str) -> Figures:
    async with Queuety(url) as queue, working(queue, url, 1) as (pid,):
        await asyncio.sleep(2)
        before = cpu_seconds(pid)
        await asyncio.sleep(10)
        yield Figure("an idle worker", (cpu_seconds(pid) - before) * 10, "% of core", at_most=1)


async def million(url: str) -> Figures:
    async with Queuety(url) as queue:
        usual, _ = await drain_by(queue, url, 1, 50_000)
        rate, peak = await drain_by(queue, url, 1, 1_000_000)
        yield Figure("a drain of a million, against 50,000", rate / usual, "x", at_least=0.85)
        yield Figure("  the worker's peak memory", peak, "MB", at_most=100)


SCENARIOS = {"workers": several, "idle": idle, "million": million}
