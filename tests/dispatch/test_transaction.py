"""`current_job().transaction()`: a handler's writes, its dispatches and its completion."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession

from queuety_async import current_job
from tests.support.queues import counts, reaches


@pytest.fixture(params=["driver", "session"])
def ordering(request, app, engine, orders):
    """A handler's transaction, in which it has written an order and dispatched a receipt."""
    insert = f"insert into {orders} values (1)"

    @asynccontextmanager
    async def ordering():
        async with AsyncSession(engine) as session:
            given = [session] if request.param == "session" else []
            async with current_job().transaction(*given) as connection:
                await connection.execute(text(insert) if given else insert)
                await app.dispatch("receipt")
                yield

    return ordering


async def effects(app, database):
    return [
        len(await database.sql("select n from {orders}")),
        len(await app.jobs(handler="receipt")),
    ]


async def test_leaving_the_block_commits_all_three(app, database, ordering):
    @app.handler("order")
    async def order(payload):
        async with ordering():
            await current_job().progress(1, 2)
            inside = await effects(app, database)
        return [inside, await effects(app, database), (await app.get(job_id)).status]

    job_id = await app.dispatch("order")
    await app.flush()
    assert await app.result(job_id) == [[0, 0], [1, 1], "completed"]
    assert (await app.get(job_id)).progress.done == 1


async def test_an_error_in_the_block_commits_none_so_a_retry_writes_once(app, database, ordering):
    @app.handler("order", backoff=[0])
    async def order(payload):
        async with ordering():
            if current_job().attempt == 1:
                raise ConnectionError

    await app.dispatch("order")
    assert await app.flush() == 2
    assert await effects(app, database) == [1, 1]


async def test_a_timeout_in_the_block_commits_none(app, database, ordering):
    @app.handler("order", timeout=0.1, max_attempts=1)
    async def order(payload):
        async with ordering():
            await asyncio.Event().wait()

    await app.dispatch("order")
    await app.flush()
    assert (await effects(app, database), await counts(app)) == ([0, 0], {"buried": 1})


async def test_an_error_after_the_block_does_not_run_the_job_again(app, database, ordering):
    @app.handler("order", backoff=[0])
    async def order(payload):
        async with ordering():
            pass
        async with ordering():
            pass

    job_id = await app.dispatch("order")
    assert await app.flush() == 1
    assert ((await app.get(job_id)).status, await effects(app, database)) == ("completed", [1, 1])


async def test_a_job_that_was_cancelled_meanwhile_commits_nothing(app, database, ordering):
    @app.handler("order")
    async def order(payload):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            async with ordering():
                pass

    async with app.worker():
        job_id = await app.dispatch("order")
        await reaches(app, job_id, "processing")
        await app.cancel(job_id)
        await reaches(app, job_id, "cancelled")
    assert await effects(app, database) == [0, 0]


async def test_more_handlers_than_connections_take_turns(app, database, ordering):
    @app.handler("order", max_attempts=1)
    async def order(payload):
        async with ordering():
            await asyncio.sleep(0)

    await app.batch([{"handler": "order"}] * 25)
    await app.flush()
    assert await effects(app, database) == [25, 25]


async def test_a_dependant_starts_after_a_job_that_completed_itself(app, ordering):
    @app.handler("order")
    async def order(payload):
        async with ordering():
            pass

    await app.chain([{"handler": "order"}] * 2).dispatch()
    assert await app.flush() == 2
