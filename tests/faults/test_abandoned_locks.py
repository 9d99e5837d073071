"""Locks that a frozen or unreachable process has left on the server."""

import asyncio
import threading

import pytest

from queuety_async.storage.records import Gate
from tests.support.proxy import Proxy
from tests.support.queues import Database, eventually

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("preparing", [False, True], ids=["between statements", "within one"])
async def test_a_process_that_vanishes_in_a_transaction_holds_nobody_up(
    own_postgres, server, preparing
):
    vanished = threading.Event()

    loop = asyncio.get_running_loop()

    async def vanish(tx):
        await tx.lock_or_create(Gate, ["group:one"])
        if preparing:  # the server now waits for the rest, and does not count that as idling
            await tx.session.connection.prepare("select $1::integer")
        loop.call_soon_threadsafe(proxy.silence)
        vanished.set()
        await asyncio.Future()

    async with (
        own_postgres.app() as app,
        Proxy(server.port) as proxy,
        Database("postgres", proxy.url).app() as distant,
    ):
        app.register("work", lambda payload: "done")
        holder = asyncio.create_task(distant._runtime.database.storage.write(vanish))
        await eventually(vanished.is_set)
        try:
            async with asyncio.timeout(25), app.worker():
                job_id = await app.dispatch("work").concurrency_group("one", 1)
                assert await app.result(job_id) == "done"
        finally:
            holder.cancel()
