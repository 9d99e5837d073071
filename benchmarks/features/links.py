"""Postgres as it is often reached: through a pooler, or over a network."""

import asyncio
import multiprocessing
import socket
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg

from benchmarks.features.crowds import Tenant
from benchmarks.features.kit import (
    Figure,
    Figures,
    completed,
    drain,
    fill,
    is_postgres,
    pick_up,
    plain,
    seconds,
    until_quiet,
)
from queuety_async import Queuety
from tests.support.pgbouncer import PGBOUNCER, pgbouncer
from tests.support.postgres import HOST

FAR_JOBS = 15_000


def pump(source: socket.socket, sink: socket.socket, delay: float) -> None:
    with suppress(OSError), sink:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while data := source.recv(1 << 20):
            time.sleep(delay)
            sink.sendall(data)


def relay(listener: socket.socket, port: int, delay: float) -> None:
    """On threads, since asyncio's timers are too coarse for a millisecond."""
    while True:
        client, server = listener.accept()[0], socket.create_connection((HOST, port))
        for ends in ((client, server, delay), (server, client, 0)):
            threading.Thread(target=pump, args=ends, daemon=True).start()


@contextmanager
def distant(url: str, delay: float) -> Iterator[str]:
    port = urlsplit(url).port
    with socket.create_server((HOST, 0)) as listener:
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=relay, args=(listener, port, delay), daemon=True)
        process.start()
        try:
            yield url.replace(f":{port}/", f":{listener.getsockname()[1]}/")
        finally:
            process.kill()


async def through(link: str, url: str) -> Figures:
    async with Queuety(url) as app:
        yield Figure(f"{link}: pick-up", await pick_up(app), "ms")
        yield Figure(f"{link}: drain", await drain(app, plain(30_000)), "jobs/s")
        limited = await drain(app, (Tenant(n % 200, 5) for n in range(5000)))
        yield Figure(f"{link}: drain over 200 groups", limited, "jobs/s")


async def links(url: str) -> Figures:
    if not is_postgres(url):
        return
    address = urlsplit(url)
    with ExitStack() as stack:
        urls = {"direct": url, "1 ms further": stack.enter_context(distant(url, 0.001))}
        if PGBOUNCER is not None:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            urls["PgBouncer"] = stack.enter_context(
                pgbouncer(address.port, folder, address.path[1:])
            )
        for link, reached in urls.items():
            async for figure in through(link, reached):
                yield figure


async def far_workers(url: str) -> Figures:
    """Each worker has a queue and 200 groups of its own."""
    if not is_postgres(url):
        return
    rates = {}
    with distant(url, 0.005) as far:
        for count in (1, 4):
            async with Queuety(url) as app, AsyncExitStack() as workers:
                for own in range(count):
                    jobs = (Tenant(own * 200 + n % 200, 5) for n in range(FAR_JOBS))
                    await fill(app, (app.dispatch(job).on_queue(f"{own}") for job in jobs))
                    await app.pause(f"{own}")
                    await workers.enter_async_context(Queuety(far).worker(f"{own}"))
                await until_quiet()
                goal, began = await completed(app) + count * FAR_JOBS, time.monotonic()
                await asyncio.gather(*(app.resume(f"{own}") for own in range(count)))
                while await completed(app) < goal:
                    await asyncio.sleep(0.02)
                rates[count] = count * FAR_JOBS / (time.monotonic() - began)
    yield Figure("5 ms further: one worker on 200 groups", rates[1], "jobs/s", at_least=2000)
    yield Figure("5 ms further: four workers against one", rates[4] / rates[1], "x", at_least=3)


async def commit_rate(url: str) -> Figures:
    """With a slow flush, commits that notify would take turns."""
    if not is_postgres(url):
        return

    async def rate(write: Callable[[asyncpg.Connection], Awaitable[object]]) -> float:
        async def keep_committing(connection: asyncpg.Connection) -> None:
            for _ in range(200):
                async with connection.transaction():
                    await write(connection)

        return 200 * len(pool) / await seconds(asyncio.gather(*map(keep_committing, pool)))

    slow_flush = {"commit_delay": "2000", "commit_siblings": "0"}
    pool = [await asyncpg.connect(url, server_settings=slow_flush) for _ in range(10)]
    await pool[0].execute("create table orders (id bigserial primary key, note text)")
    async with Queuety(url) as app:
        bare = await rate(lambda c: c.execute("insert into orders (note) values ($1)", "a"))
        dispatching = await rate(lambda c: app.dispatch(Tenant(0, 5)).using(c))
    await asyncio.gather(*(connection.close() for connection in pool))
    yield Figure(
        "commits with using(), against a bare insert's", dispatching / bare, "x", at_least=0.8
    )


SCENARIOS = {"links": links, "far-workers": far_workers, "commit-rate": commit_rate}
