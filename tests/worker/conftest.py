import asyncio

import pytest

from queuety_async import current_job
from tests.support.queues import eventually


class Held:
    """A handler that runs until it is released."""

    def __init__(self):
        self.started = []
        self.cancelled = []
        self.release = asyncio.Event()

    async def handle(self, payload):
        self.started.append(current_job().id)
        try:
            await self.release.wait()
        except asyncio.CancelledError:
            await asyncio.sleep(0)  # a second cancellation would land here
            self.cancelled.append(current_job().id)
            raise

    async def has_started(self, count=1):
        await eventually(lambda: len(self.started) >= count)


@pytest.fixture
def held(app):
    app.register("held", held := Held())
    return held


@pytest.fixture
def seen(app):
    """The `n` of each job named "note", in the order in which they ran."""
    seen = []

    @app.handler("note")
    async def note(payload):
        seen.append(payload.get("n"))

    return seen
