"""Locks that a frozen or unreachable process has left on the server."""

import asyncio

import pytest

from tests.support.proxy import Proxy
from tests.support.queues import Database

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("preparing", [False, True], ids=["between statements", "within one"])
async def test_a_process_that_vanishes_while_coordinating_holds_nobody_up(
    own_postgres, server, preparing
):
    vanished = asyncio.Event()

    async def vanish(tx):
        if preparing:  # the server now waits for the rest, and does not count that as idling
            await tx.session.connection.prepare("select $1::integer")
        proxy.silence()
        vanished.set()
        await asyncio.Future()

    async with (
        own_postgres.app() as app,
        Proxy(server.port) as proxy,
        Database("postgres", proxy.url).app() as distant,
    ):
        app.register("work", lambda payload: "done")
        holder = asyncio.create_task(distant._runtime.database.storage.coordinate(vanish))
        await vanished.wait()
        try:
            async with asyncio.timeout(25), app.worker():
                job_id = await app.dispatch("work").concurrency_group("one", 1)
                assert await app.result(job_id) == "done"
        finally:
            holder.cancel()
