"""A worker with a schedule and a job that never ends, for tests to kill."""

import asyncio

from queuety_async import Queuety
from tests.support.processes import Journal, serve


async def hold(payload):
    await asyncio.Event().wait()


if __name__ == "__main__":
    app = Queuety()
    app.register("hold", hold)
    app.schedule("hold", cron="0 0 29 2 *", name="leap")
    serve(app, Journal())
