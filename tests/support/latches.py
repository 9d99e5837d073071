"""A handler whose jobs run until the test lets them go."""

import asyncio
from collections import defaultdict

from queuety_async import current_job
from tests.support.queues import eventually


class Latch:
    def __init__(self, app, name="latch", **config):
        self.started = []
        self.running = set()
        self._released = defaultdict(asyncio.Event)
        self._open = False
        app.register(name, self._run, **config)

    async def _run(self, payload):
        job_id = current_job().id
        self.started.append(job_id)
        self.running.add(job_id)
        try:
            if not self._open:
                await self._released[job_id].wait()
        finally:
            self.running.discard(job_id)

    async def runs(self, *job_ids):
        """Wait until exactly these jobs are running."""
        await eventually(lambda: self.running == set(job_ids))

    def release(self, *job_ids):
        for job_id in job_ids:
            self._released[job_id].set()

    def open(self):
        """Let every job go, now and later."""
        self._open = True
        self.release(*self._released)


async def explained(app, job_id, words):
    """The job's explanation, once it has these words."""

    async def explanation():
        text = await app.explain(job_id)
        return text if words in text else None

    return await eventually(explanation)


async def noop(payload):
    pass


async def fail(payload):
    raise ValueError("no good")
