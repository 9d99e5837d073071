"""The app that these tests aim the command line at. Its database comes from the environment."""

import asyncio
import logging
import multiprocessing
import os
import sys
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from queuety_async import Job, Queuety, Workflow, current_job

HOSTILE = "[bold]red[/oops] :smile: \x1b[2J\x9b\u202e\nforged"


@asynccontextmanager
async def resources():
    if os.environ.get("BREAK_RESOURCES"):
        raise RuntimeError("cannot reach redis://user:hunter2@cache/0")
    yield "shared state"
    Path("resources-closed").touch()


def make_app():
    app = Queuety(resources=resources)
    for handler in (echo, state, event_loop, talk, gated, deaf, in_thread, blocking):
        app.register(handler.__name__, handler)
    app.register("pool", pool)
    app.register("exits", exits, max_attempts=1)
    app.register("overlaps", overlaps, timeout=0.1, backoff=0, concurrency_limit=1)
    app.register("fail", fail, max_attempts=1)
    app.register("flaky", flaky, backoff=[0.3])
    app.register("limited", echo, rate_limit=(1, 3600))
    app.register("[/oops]", echo)
    return app


async def echo(payload):
    return payload


async def state(payload):
    return current_job().state


async def event_loop(payload):
    return type(asyncio.get_running_loop()).__module__


async def talk(payload):
    logging.getLogger("shop").info("using postgresql://shop:hunter2@db/shop", extra={"order": 7})


async def fail(payload):
    await current_job().progress(1, 4, HOSTILE)
    raise ValueError(HOSTILE)


async def flaky(payload):
    if current_job().attempt == 1:
        raise ValueError("not yet")


def note_start():
    Path(f"started-{current_job().id}").touch()


async def gated(payload):
    note_start()
    while not Path("gate").exists():
        await asyncio.sleep(0.02)
    return os.getpid()


async def deaf(payload):
    note_start()
    while True:
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(600)


def in_thread(payload):
    note_start()
    time.sleep(600)


async def blocking(payload):
    in_thread(payload)


def pool(payload):
    with multiprocessing.get_context("fork").Pool(2) as processes:
        processes.apply_async(time.sleep, [600])
        return processes.map(abs, range(-3, 0))


async def exits(payload):
    async def leave():
        sys.exit(0)

    await asyncio.gather(leave())


async def overlaps(payload):
    def work():
        with open("threads", "a", buffering=1) as notes:
            notes.write("(")
            notes.flush()
            time.sleep(0.3)
            notes.write(")")

    await asyncio.gather(asyncio.get_running_loop().run_in_executor(None, work), asyncio.sleep(9))


@dataclass
class Resize(Job):
    width: int

    handler_name = "cli.resize"
    queue = "media"

    async def handle(self):
        return self.width


@dataclass
class Review(Workflow):
    handler_name = "cli.review"
    max_cost_units = 10

    async def handle(self):
        await self.run_all([Resize(1), Resize(2)])
        await current_job().emit("ready \x1b[2J✓")
        return await self.wait_for_signal("verdict")


app = make_app()
