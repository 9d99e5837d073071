"""Running inside a web application's own start-up and shut-down."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from copy import copy

from queuety_async.runtime import Runtime
from queuety_async.transitions.worker_info import WorkerInfo
from queuety_async.worker.worker import Worker

Lifespan = Callable[[object], AbstractAsyncContextManager[None]]


def lifespan(runtime: Runtime, info: WorkerInfo | None) -> Lifespan:
    @asynccontextmanager
    async def running(web_app: object = None) -> AsyncIterator[None]:
        if info is None or not runtime.embeds_workers:
            async with runtime.opened():
                yield
        else:
            async with Worker(runtime, copy(info)):
                yield

    return running


def cleanup_ctx(running: Lifespan) -> Callable[[object], AsyncIterator[None]]:
    async def context(web_app: object) -> AsyncIterator[None]:
        async with running(web_app):
            yield

    return context
