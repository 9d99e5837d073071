"""The task that a worker's services run in."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextvars import Context
from typing import Any

import anyio


class Supervisor:
    def __init__(self, loops: Sequence[Callable[[], Coroutine[Any, Any, None]]]) -> None:
        self._loops = loops
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def is_ending(self) -> bool:
        return any(task.cancelling() for task in self._tasks)

    def start(self) -> None:
        # anyio's task group stays inside this one task, whichever tasks enter and leave.
        self._tasks.append(asyncio.create_task(self._run(), context=Context()))

    async def was_cancelled(self) -> bool:
        """If something else has cancelled the services, wait for them to end."""
        if cancelled := bool(self._tasks[-1].cancelling()):
            await asyncio.wait(self._tasks)
        return cancelled

    async def halt(self, others: Iterable[asyncio.Task[Any]], patience: float) -> None:
        for task in (tasks := [*self._tasks, *others]):
            task.cancel()
        await asyncio.wait(tasks, timeout=patience)

    async def _run(self) -> None:
        async with anyio.create_task_group() as tasks:
            for loop in self._loops:
                tasks.start_soon(loop)
