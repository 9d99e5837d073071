"""A web application with a worker inside: `python embedding.py uvicorn|aiohttp PORT`."""

import asyncio
import sys
from contextlib import asynccontextmanager

from queuety_async import Queuety, current_job

stopping = asyncio.Event()


def note(event):
    with open("events", "a") as events:
        print(event, file=events)


@asynccontextmanager
async def resources():
    yield "a client"
    note("resources closed")


app = Queuety(resources=resources, shutdown_grace=1)


@app.handler("brief")
async def brief(payload):
    await current_job().progress(0)
    await stopping.wait()
    await asyncio.sleep(0.05)
    return current_job().state


@app.handler("endless")
async def endless(payload):
    try:
        await current_job().progress(0)
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0)
        note("job unwound")


async def before_the_worker_stops(web_app):
    yield
    stopping.set()


async def after_the_worker_stops(web_app):
    yield
    note("application cleaned up")


def run_uvicorn(port):
    import uvicorn
    from starlette.applications import Starlette

    @asynccontextmanager
    async def lifespan(api):
        async with (
            asynccontextmanager(after_the_worker_stops)(api),
            app.lifespan()(api),
            asynccontextmanager(before_the_worker_stops)(api),
        ):
            yield

    uvicorn.run(Starlette(lifespan=lifespan), port=port)


def run_aiohttp(port):
    from aiohttp import web

    web_app = web.Application()
    web_app.cleanup_ctx.extend([after_the_worker_stops, app.cleanup_ctx(), before_the_worker_stops])
    web.run_app(web_app, host="127.0.0.1", port=port)


if __name__ == "__main__":
    {"uvicorn": run_uvicorn, "aiohttp": run_aiohttp}[sys.argv[1]](int(sys.argv[2]))
