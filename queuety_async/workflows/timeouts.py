"""Noticing a timeout round a step. It could never fire, as nothing runs while a workflow waits."""

import asyncio
import math
import sys
from typing import Any

import anyio

_ENTERING_A_TIMEOUT = asyncio.Timeout.__aenter__.__code__


class WorkflowTask(asyncio.Task[Any]):
    """asyncio cannot list a task's timeouts, but each one calls `cancelling` as it is entered."""

    _timeouts: tuple[asyncio.Timeout, ...] = ()

    def cancelling(self) -> int:
        if (caller := sys._getframe(1)).f_code is _ENTERING_A_TIMEOUT:
            self._timeouts += (caller.f_locals["self"],)
        return super().cancelling()

    def is_under_timeout(self) -> bool:
        """Call it from the task itself."""
        self._timeouts = tuple(filter(_is_open, self._timeouts))
        has_own = any(timeout.when() is not None for timeout in self._timeouts)
        return has_own or math.isfinite(anyio.current_effective_deadline())


def _is_open(timeout: asyncio.Timeout) -> bool:
    try:
        timeout.reschedule(timeout.when())
    except RuntimeError:
        return False
    return True
