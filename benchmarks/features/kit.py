"""What the scenarios share: a plain job, and the two measurements that all compare against."""

import asyncio
import random
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from sqlite3 import connect
from typing import Any

import asyncpg

from benchmarks.adapters.queuety import Noop
from benchmarks.starts import starts
from benchmarks.workloads import payload
from queuety_async import JobStatus, Queuety

DRAIN = 50_000


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        digits = 0 if self.value >= 100 else 2
        line = f"{self.name:<62}{self.value:>10,.{digits}f} {self.unit:<8}"
        if self.at_least is not None:
            return f"{line}>= {self.at_least:g}{'' if self.value >= self.at_least else '  MISSED'}"
        if self.at_most is not None:
            return f"{line}<= {self.at_most:g}{'' if self.value <= self.at_most else '  MISSED'}"
        return line


Figures = AsyncIterator[Figure]
Scenario = Callable[[str], Figures]


def plain(count: int) -> Iterable[Noop]:
    return (Noop(**payload(number)) for number in range(count))


async def fill(app: Queuety, jobs: Iterable[Any]) -> int:
    remaining, count = iter(jobs), 0
    while part := list(islice(remaining, 1000)):
        count += len(await app.batch(part))
    return count


async def drain(app: Queuety, jobs: Iterable[Any], concurrency: int = 100, **worker: Any) -> float:
    """Jobs a second, for jobs that call `starts.record()` once."""
    return await drain_stored(app, await fill(app, jobs), concurrency, **worker)


async def drain_stored(app: Queuety, count: int, concurrency: int = 100, **worker: Any) -> float:
    goal = await completed(app) + count
    all_started, began = starts.expect(count), time.monotonic()
    async with app.worker(concurrency=concurrency, **worker):
        await all_started
        while await completed(app) < goal:
            await asyncio.sleep(0.002)
        return count / (time.monotonic() - began)


async def usual_drain(app: Queuety) -> float:
    return await drain(app, plain(DRAIN))


def control(url: str) -> Queuety:
    """A second, empty queue beside the one at `url`."""
    return Queuety(url, schema="control") if is_postgres(url) else Queuety(f"{url}.control")


async def ratio[T](measure: Callable[[T], Awaitable[float]], subject: T, baseline: T) -> float:
    """The median of several pairs, taken in turns because a shared machine's speed drifts."""
    return statistics.median([await measure(subject) / await measure(baseline) for _ in range(3)])


async def pick_up(app: Queuety) -> float:
    """The median milliseconds from a dispatch to its start, on a worker that has settled."""
    times = []
    async with app.worker():
        await until_quiet()
        for job in plain(100):
            await asyncio.sleep(random.uniform(0.003, 0.007))
            started, sent = starts.expect(1), time.monotonic()
            await app.dispatch(job)
            times.append(await started - sent)
    return statistics.median(times) * 1000


async def until_quiet() -> None:
    """Until this process has had next to nothing to do for half a second."""
    while True:
        before = time.process_time()
        await asyncio.sleep(0.5)
        if time.process_time() - before < 0.025:
            return


async def completed(app: Queuety) -> int:
    return (await app.stats())[JobStatus.COMPLETED]


async def seconds(work: Awaitable[object]) -> float:
    began = time.monotonic()
    await work
    return time.monotonic() - began


async def median_seconds(call: Callable[[], Awaitable[object]], runs: int = 9) -> float:
    return statistics.median([await seconds(call()) for _ in range(runs)])


def is_postgres(url: str) -> bool:
    return url.startswith("postgres")


async def sql(url: str, statement: str) -> Any:
    """The first value that a statement gives. It spells our tables as Postgres does."""
    if not is_postgres(url):
        with closing(connect(url.removeprefix("sqlite:///"), timeout=60)) as database, database:
            row = database.execute(statement.replace("queuety.", "queuety_")).fetchone()
            return row and row[0]
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(statement)
    finally:
        await connection.close()


async def multiply_history(app: Queuety, url: str, total: int) -> None:
    """Copy the newest finished job until there are `total`: far quicker than running them."""
    columns = """status, queue, handler, priority, fingerprint, created_at, due_at, started_at,
        finished_at, max_attempts, attempts, crashes, payload"""
    last = await sql(url, "select max(id) from queuety.history")
    more = total - await completed(app)
    await sql(
        url,
        f"""with recursive copies (n) as (
            select 1 union all select n + 1 from copies where n < {more}
        )
        insert into queuety.history (id, {columns})
        select {last} + n, {columns} from copies, queuety.history where id = {last}""",
    )
    if is_postgres(url):
        await sql(
            url, f"select setval(pg_get_serial_sequence('queuety.jobs', 'id'), {last + more})"
        )
        await sql(url, "vacuum analyze queuety.history")
        await sql(url, "checkpoint")
    else:
        await sql(url, f"update sqlite_sequence set seq = {last + more}")
    await app.recount()
