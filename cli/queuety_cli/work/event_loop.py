"""The event loop of a worker process. Unlike an application's, it is ours to set up."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from queuety_async import InvalidState, current_job
from queuety_cli.work.logs import log

_SPARE_THREADS = 32


def run[T](main: Coroutine[Any, Any, T], concurrency: int) -> T:
    """Like `asyncio.run`, but `sys.exit()` in a job's task ends only that task."""
    with asyncio.Runner(loop_factory=_new_loop) as runner:
        loop = runner.get_loop()
        # Threads that hang must leave some for the other jobs, and for looking up the database.
        loop.set_default_executor(_JobThreads(concurrency + _SPARE_THREADS, "asyncio"))
        task = loop.create_task(main)
        while not task.done():
            try:
                loop.run_until_complete(task)
            except (SystemExit, KeyboardInterrupt) as error:
                if not task.done():
                    log.warning("a task raised %r; the worker goes on", error)
        return task.result()


def _new_loop() -> asyncio.AbstractEventLoop:
    if find_spec("uvloop") is None:
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


class _JobThreads(ThreadPoolExecutor):
    """Counts each job's threads, so that a job that fails keeps its slots until they have ended."""

    def submit[**P, T](
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        future = super().submit(function, *args, **kwargs)
        with suppress(InvalidState):
            job = current_job()
            job.threads += 1
            future.add_done_callback(lambda _: setattr(job, "threads", job.threads - 1))
        return future
