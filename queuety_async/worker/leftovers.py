"""What a handler can leave behind: a thread that runs on, or a task that ends the process."""

import asyncio
import inspect
import sys
import traceback
from contextlib import suppress
from contextvars import Context

from queuety_async.worker.attempt import Attempt

_GLANCE = 0.02


async def outwait_threads(attempt: Attempt, error: BaseException) -> None:
    """A cancelled `asyncio.to_thread` returns at once, but a retry must not overlap its thread.

    Only under the command line is the executor ours, and counts each job's threads. Elsewhere, the
    traceback leads to the context that a thread was given, which is in use until that thread ends.
    """
    contexts = _contexts_of_threads(error)
    with suppress(asyncio.CancelledError):  # the event loop is ending
        while attempt.threads or any(map(_is_in_use, contexts)):
            await asyncio.sleep(_GLANCE)


def exit_in_a_task() -> str | None:
    """If the event loop is ending because a task has raised `SystemExit`, say where."""
    if isinstance(error := sys.exception(), SystemExit):
        places = list(traceback.walk_tb(error.__traceback__))
        if any(frame.f_code.co_flags & inspect.CO_COROUTINE for frame, _ in places):
            frame, line = places[-1]
            return f"a task ended the process by SystemExit, at {frame.f_code.co_filename}:{line}"
    return None


def _contexts_of_threads(error: BaseException) -> list[Context]:
    contexts, errors = [], [error]
    for each in errors:
        if isinstance(each, asyncio.CancelledError):
            for frame, _ in traceback.walk_tb(each.__traceback__):
                if frame.f_code is asyncio.to_thread.__code__:
                    contexts += [v for v in frame.f_locals.values() if isinstance(v, Context)]
        if (earlier := each.__context__) is not None and earlier not in errors:
            errors.append(earlier)
    return contexts


def _is_in_use(context: Context) -> bool:
    try:
        return context.run(bool)
    except RuntimeError:
        return True
