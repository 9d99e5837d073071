"""Calling users' functions, whether they are `async def` or plain."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from contextvars import copy_context
from functools import partial
from typing import Any, Protocol

from queuety_async.codec.annotations import signature
from queuety_async.definitions.threads import THREADS
from queuety_async.errors import InvalidJob

#: Entered in its thread round each plain function. They are for state that a framework keeps
#: for each thread of the process, as Django does its connections.
THREAD_HOOKS: list[Callable[[], AbstractContextManager[object]]] = []


class ThreadOwner(Protocol):
    threads: int  # those that are running its code


def overrides(cls: type, method: str) -> bool:
    return hasattr(cls, method) and not is_default(getattr(cls, method))


def is_default(method: object) -> bool:
    """Return whether it is a do-nothing method of `Job`, `Handler` or `Middleware`."""
    return str(getattr(method, "__module__", "")).startswith("queuety_async.jobs.")


def is_async(function: Callable[..., object]) -> bool:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidJob(f"{function.__qualname__} is a generator, so calling it would run nothing")
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


def check_takes(what: str, function: Callable[..., object], *parameters: str) -> None:
    """Refuse now a function whose every call would fail, perhaps not before a job is buried."""
    try:
        takes = signature(function, follow_wrapped=False)
    except ValueError:  # some built-ins have none
        return
    try:
        takes.bind(*parameters)
    except TypeError:
        raise InvalidJob(f"{what} must take ({', '.join(parameters)}), not {takes}") from None


async def call(function: Callable[..., Any], *arguments: object) -> Any:
    if is_async(function):
        return await function(*arguments)
    return await in_thread(None, function, *arguments)


async def in_thread(
    job: ThreadOwner | None, function: Callable[..., Any], *arguments: object
) -> Any:
    """Run a plain function. A thread cannot be cancelled, so a cancellation waits for its end."""

    def guarded() -> tuple[Any, BaseException | None]:
        try:
            if job is not None:
                job.threads += 1
            return call_here(function, *arguments), None
        except BaseException as error:  # it is raised again on the event loop
            return None, error
        finally:
            if job is not None:
                job.threads -= 1

    ended = THREADS.submit(partial(copy_context().run, guarded))
    try:
        result, error = await asyncio.shield(ended)
    except asyncio.CancelledError:
        await asyncio.wait([ended])
        raise
    if error is not None:
        raise error
    return await result if inspect.isawaitable(result) else result


def call_here(function: Callable[..., Any], *arguments: object) -> Any:
    if not THREAD_HOOKS:
        return function(*arguments)
    with ExitStack() as hooks:
        for hook in THREAD_HOOKS:
            hooks.enter_context(hook())
        return function(*arguments)
