"""The `anyio.fail_after` scope that users' code runs in."""

import asyncio
from contextlib import suppress
from typing import Any, Self

import anyio


class HandlerScope:
    """Cancels its block once, as soon as the block is outside any shield of its own.

    Left to itself, anyio would cancel again at every await, so a `finally` could not clean up. The
    scope has no timer, because the worker has one for all its jobs.
    """

    __slots__ = ("_fail_after", "_inner", "_outer")

    def __enter__(self) -> Self:
        self._fail_after = anyio.fail_after(None)
        self._outer = self._fail_after.__enter__()
        self._inner = type(self._outer)().__enter__()  # spares a second search for the event loop
        return self

    def __exit__(self, *exception: Any) -> None:
        try:
            self._inner.__exit__(None, None, None)
        except RuntimeError:  # the block left a scope open, as a cached client's task group does
            with suppress(RuntimeError):  # now, or the garbage collector would print it
                self._fail_after.__exit__(None, None, None)
        else:
            self._fail_after.__exit__(None, None, None)

    @property
    def is_cancelled(self) -> bool:
        return self._outer.cancel_called

    @property
    def was_delivered(self) -> bool:
        """False if the block ended before the cancellation could reach it."""
        return self._inner.shield

    def cancel(self, task: asyncio.Task[Any]) -> None:
        """Cancel the block, which `task` is running."""
        cancel_task, own_message = task.cancel, f"{id(self._outer):x}"

        def deliver(msg: object = None) -> bool:
            if own_message not in str(msg):
                return cancel_task(msg)
            del task.cancel
            self._inner.shield = True
            # Without anyio's message, a task group in the block cannot mistake it for its own.
            return cancel_task()

        if not self.is_cancelled:
            task.cancel = deliver  # type: ignore[method-assign]
            self._outer.cancel()
