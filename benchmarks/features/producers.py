"""Sync dispatches in an application's transaction, and jobs in child processes."""

import asyncio
import sqlite3
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from benchmarks.features.kit import Figure, Figures, is_postgres
from benchmarks.features.steps import drained
from benchmarks.workloads import payload
from queuety_async import Job, Queuety


@dataclass
class Count(Job):
    up_to: int

    def handle(self) -> int:
        return sum(n * n % 7 for n in range(self.up_to))


@dataclass
class CountElsewhere(Count):
    executor = "process"


def connect(url: str, *, prepares: bool) -> Any:
    if not is_postgres(url):
        return sqlite3.connect(url.removeprefix("sqlite:///"))
    import psycopg

    return psycopg.connect(url, prepare_threshold=5 if prepares else None)


def against_an_insert(url: str, *, prepares: bool) -> tuple[float, float]:
    """Microseconds for a transaction with one dispatch, and its ratio to one with an insert."""

    def microseconds(write: Callable[[], object]) -> float:
        began = time.monotonic()
        for _ in range(200):
            write()
            connection.commit()
        return (time.monotonic() - began) / 200 * 1e6

    def insert() -> None:
        connection.execute(f"insert into orders (body) values ({mark})", [str(payload(1))])

    def dispatch() -> None:
        app.dispatch("noop", payload(1)).using(connection).blocking()

    app, mark = Queuety(url), "%s" if is_postgres(url) else "?"
    with closing(connect(url, prepares=prepares)) as connection:
        key = "bigserial" if is_postgres(url) else "integer"
        connection.execute(f"create table if not exists orders (id {key} primary key, body text)")
        pairs = [(microseconds(dispatch), microseconds(insert)) for _ in range(9)]
    return statistics.median(ours for ours, _ in pairs), statistics.median(a / b for a, b in pairs)


async def sync_dispatch(url: str) -> Figures:
    await Queuety(url).migrate()
    for prepares in (True, False) if is_postgres(url) else (True,):
        took, ratio = await asyncio.to_thread(against_an_insert, url, prepares=prepares)
        name = "a sync dispatch and its commit" + ("" if prepares else ", unprepared as in Django")
        yield Figure(name, took, "us")
        yield Figure("  against a bare insert", ratio, "x", at_most=1.5)


async def child_processes(url: str) -> Figures:
    async with Queuety(url) as app:
        async with app.worker(processes=2):
            await drained(app, [CountElsewhere(10**6)] * 2)
            pairs = [
                [await drained(app, [kind(10**7)] * 2) for kind in (Count, CountElsewhere)]
                for _ in range(5)
            ]
            speed_up = statistics.median(threads / processes for threads, processes in pairs)
            yield Figure(
                "two CPU-bound jobs: processes against threads", speed_up, "x", at_least=1.8
            )
        async with app.worker(processes=1, threads=1):
            await drained(app, [CountElsewhere(0)])
            pairs = [
                [await drained(app, [kind(0)] * 200) * 5 for kind in (Count, CountElsewhere)]
                for _ in range(3)
            ]
            yield Figure("a warm job in one child process", min(p for _, p in pairs), "ms")
            more = statistics.median(process - thread for thread, process in pairs)
            yield Figure("  more than in one thread", more, "ms", at_most=1)
        async with app.worker(processes=2):
            for jobs in (2000, 20_000):
                took = await drained(app, [CountElsewhere(0)] * jobs)
                yield Figure(f"{jobs:,} jobs in two child processes", jobs / took, "jobs/s")


SCENARIOS = {"sync-dispatch": sync_dispatch, "child-processes": child_processes}
