"""How a workload learns that jobs have started. This is also every job's body."""

import asyncio
import itertools
import time


class Starts:
    def __init__(self) -> None:
        self._counter = itertools.count(1)
        self._expected = 0

    def expect(self, count: int) -> asyncio.Future[float]:
        """The `time.monotonic()` at which the last of the next `count` jobs starts."""
        self._counter = itertools.count(1)
        self._expected = count
        self._reached: asyncio.Future[float] = asyncio.get_running_loop().create_future()
        return self._reached

    def record(self) -> None:
        # Some peers run jobs on threads of their own.
        if next(self._counter) == self._expected:
            now = time.monotonic()
            self._reached.get_loop().call_soon_threadsafe(self._reached.set_result, now)

    async def record_and_suspend(self) -> None:
        """Real handlers await something. One that did not would favour an eager start."""
        self.record()
        await asyncio.sleep(0)


starts = Starts()
