"""What a workload may ask of a system."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from typing import Any

Payload = dict[str, Any]

# As many connections as ours may open.
POOL_SIZE = 10


class Adapter(ABC):
    """One system with one job, which only tells `starts` and suspends once."""

    def __init__(self, url: str) -> None:
        self.url = url

    @property
    def sqlite_path(self) -> str:
        return self.url.removeprefix("sqlite:///")

    @abstractmethod
    def connect(self) -> AbstractAsyncContextManager[object]:
        """Everything else is called inside this block."""

    async def install(self) -> None:  # noqa: B027
        """Create the schema, for a system that does not do so when it connects."""

    @abstractmethod
    async def enqueue(self, payload: Payload) -> None:
        """Return once the job is committed."""

    def enqueue_blocking(self, payload: Payload) -> None:
        """The same from sync code, on a thread. Only the workload `enqueue-blocking` needs it."""
        raise NotImplementedError

    async def enqueue_many(self, payloads: list[Payload]) -> None:
        """Use the system's bulk call, if it has one."""
        await asyncio.gather(*map(self.enqueue, payloads))

    async def prepare_drain(self) -> None:  # noqa: B027
        """Untimed, between filling the queue and starting the worker."""

    @abstractmethod
    def worker(self, concurrency: int) -> AbstractAsyncContextManager[object]:
        """Run jobs in this process until the block ends."""

    @abstractmethod
    async def has_completed(self, count: int) -> bool:
        """Whether the database holds all `count` jobs as done. Asked once all have started."""
