"""Postgres as it is often reached: through a pooler, or over a network."""

import multiprocessing
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.features.crowds import Tenant
from benchmarks.features.kit import Figure, Figures, drain, is_postgres, pick_up, plain
from queuety_async import Queuety
from tests.support.pgbouncer import PGBOUNCER, pgbouncer
from tests.support.postgres import HOST

ADDED_SECONDS = 0.001


def pump(source: socket.socket, sink: socket.socket, delay: float) -> None:
    with suppress(OSError), sink:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while data := source.recv(1 << 20):
            time.sleep(delay)
            sink.sendall(data)


def relay(listener: socket.socket, port: int) -> None:
    """On threads, since asyncio's timers are too coarse for a millisecond."""
    while True:
        client, server = listener.accept()[0], socket.create_connection((HOST, port))
        for ends in ((client, server, ADDED_SECONDS), (server, client, 0)):
            threading.Thread(target=pump, args=ends, daemon=True).start()


@contextmanager
def distant(url: str) -> Iterator[str]:
    port = urlsplit(url).port
    with socket.create_server((HOST, 0)) as listener:
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=relay, args=(listener, port), daemon=True)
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
        urls = {"direct": url, "1 ms further": stack.enter_context(distant(url))}
        if PGBOUNCER is not None:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            urls["PgBouncer"] = stack.enter_context(
                pgbouncer(address.port, folder, address.path[1:])
            )
        for link, reached in urls.items():
            async for figure in through(link, reached):
                yield figure


SCENARIOS = {"links": links}
