"""Long loads on Postgres, where dead rows could make a queue slower or larger as time passes."""

import asyncio
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import asyncpg

from benchmarks.features import kit, processes
from benchmarks.features.kit import Figure, Figures, sql
from benchmarks.features.limited import GROUPS, Flaky, Grouped, Suspending
from queuety_async import Job, Queuety

MINUTES = 10
RETENTION_SECONDS = 30
BACKLOG = 10_000

_SIZE = """select sum({}(oid)) / 1e6 from pg_class
where relnamespace = 'queuety'::regnamespace and relkind = 'r'"""
_WAL = "select pg_wal_lsn_diff(pg_current_wal_lsn(), '0/0')"
_BYTES_EACH = "select pg_total_relation_size('queuety.history') / count(*) from queuety.history"

app = Queuety(retention_days=RETENTION_SECONDS / 86400)  # the one that the worker loads


@dataclass
class Load:
    """A producer that keeps a backlog, so the worker sets the pace."""

    queue: Queuety
    make: Callable[[int], Job]
    sent: int = 0

    async def rate_over(self, seconds: float) -> float:
        began, before = time.monotonic(), await self._done()
        while time.monotonic() < began + seconds:
            while self.sent - await self._done() < BACKLOG:
                numbers = range(self.sent, self.sent + 2000)
                self.sent += await kit.fill(self.queue, map(self.make, numbers))
            await asyncio.sleep(0.05)
        return (await self._done() - before) / (time.monotonic() - began)

    async def _done(self) -> int:
        stats = await self.queue.stats()
        return self.sent - stats["pending"] - stats["processing"]


def mixed(number: int) -> Job:
    """Of twenty jobs, two are in a concurrency group and one fails once."""
    if number % 10 == 1:
        return Grouped(number // 10 % GROUPS)
    return Flaky(number) if number % 20 == 0 else Suspending(number)


async def steady(url: str) -> Figures:
    if not kit.is_postgres(url):
        return
    async with Queuety(url) as queue, processes.working(queue, url, 1, __name__) as (pid,):
        load, rates, sizes = Load(queue, mixed), [], []
        server, wal = await _server_seconds(url), await sql(url, _WAL)
        for minute in range(1, MINUTES + 1):
            rates.append(await load.rate_over(60))
            tables = await sql(url, _SIZE.format("pg_table_size"))
            indexes = await sql(url, _SIZE.format("pg_indexes_size"))
            sizes.append(float(tables + indexes))
            label = f"minute {minute}: tables {tables:,.0f} MB, indexes {indexes:,.0f} MB"
            yield Figure(label, rates[-1], "jobs/s")
        kept = statistics.mean(rates[-3:]) / statistics.mean(rates[2:5])
        yield Figure("speed of the last three minutes, against 3 to 5", kept, "x", at_least=0.9)
        yield Figure("their size, likewise", max(sizes[-3:]) / max(sizes[2:5]), "x", at_most=1.2)
        server = await _server_seconds(url) - server
        yield Figure("processor time a job: the server", server / load.sent * 1e6, "µs")
        yield Figure("  the worker", processes.cpu_seconds(pid) / load.sent * 1e6, "µs")
        yield Figure("  the producer", time.process_time() / load.sent * 1e6, "µs")
        yield Figure("WAL a job", float(await sql(url, _WAL) - wal) / load.sent, "bytes")
        yield Figure("the worker's memory", processes.megabytes(pid, "VmHWM"), "MB")
    await sql(url, "vacuum full queuety.history")
    yield Figure("a finished job, with its index entry", await sql(url, _BYTES_EACH), "bytes")


async def snapshot(url: str) -> Figures:
    """A long report or `pg_dump` keeps Postgres from clearing away any dead row."""
    if not kit.is_postgres(url):
        return
    async with Queuety(url) as queue, processes.working(queue, url, 1, __name__):
        load = Load(queue, lambda number: Grouped(number % GROUPS))
        usual = await load.rate_over(10)
        yield Figure("grouped jobs", usual, "jobs/s")
        reader = await asyncpg.connect(url)
        await reader.execute("begin isolation level repeatable read; select 1")
        for age in (15, 30, 45):
            yield Figure(f"  under a snapshot of {age} s", await load.rate_over(15) / usual, "x")
        await reader.close()
        yield Figure("  after it has ended", await load.rate_over(10) / usual, "x")


async def _server_seconds(url: str) -> float:
    """The processor time of the server and of all its children, live or ended."""

    def stat(pid: object) -> list[str]:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()

    child = await sql(url, "select pid from pg_stat_activity where backend_type = 'checkpointer'")
    server = stat(child)[1]
    children = await sql(
        url, "select array_agg(pid) from pg_stat_activity where pid <> pg_backend_pid()"
    )
    ticks = sum(int(field) for pid in (server, *children) for field in stat(pid)[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


SCENARIOS = {"steady": steady, "snapshot": snapshot}
