import pytest

from queuety_async import current_job
from tests.support.latches import fail
from tests.support.queues import advance, counts


def once(app, handler="note"):
    return app.dispatch(handler).unique("page", until="purged")


async def test_a_finished_job_is_a_twin_for_as_long_as_it_is_kept(app, ran, database):
    first = await once(app)
    await app.flush()
    assert await app.batch([once(app), once(app)]) == [first, first]
    assert await app.dispatch("note").unique("page") != first
    await app.flush()
    await advance(app, 1)
    assert await app.purge(0) == 2
    assert await database.sql("select * from {keys}") == []
    assert await once(app) != first


async def test_a_buried_job_is_a_twin_until_it_is_deleted(app):
    app.register("fail", fail, max_attempts=1)
    first = await once(app, "fail")
    await app.flush()
    assert await once(app, "fail") == first
    await app.delete(first)
    assert await once(app, "fail") != first


@pytest.mark.parametrize("first_until", ["purged", "finished"])
async def test_it_holds_in_transactions(app, ran, transaction, first_until):
    ids = [await app.dispatch("note").unique("page", until=first_until)]
    for _ in range(2):
        async with transaction() as connection:
            ids.append(await once(app).using(connection))
        await app.flush()
    ids.append(await once(app))
    assert len(ran) == 1 and {(await app.get(job_id)).id for job_id in ids} == {ids[0]}


@pytest.mark.parametrize("in_transaction", [False, True])
async def test_a_job_is_not_the_twin_of_its_own_successor(app, in_transaction):
    def poll(n):
        return app.dispatch("poll", {"n": n}).unique("feed")

    @app.handler("poll")
    async def handle(payload):
        if payload["n"] < 3 and in_transaction:
            async with current_job().transaction():
                await poll(payload["n"] + 1)
        elif payload["n"] < 3:
            job = poll(payload["n"] + 1).delay(60)
            assert await job == await poll(99) != current_job().id

    await poll(0)
    for _ in range(4):
        await app.flush()
        await advance(app, 61)
    assert await counts(app) == {"completed": 4}


async def test_a_job_that_dispatches_its_own_idempotency_key_is_warned(app, caplog):
    app.register("page", lambda payload: once(app, "page").blocking())
    job_id = await once(app, "page")
    assert await app.flush() == 1
    assert await app.result(job_id) == job_id and "no successor was added" in caplog.text


async def test_a_job_that_is_cancelled_straight_after_its_transaction_is_a_twin(app, transaction):
    async with transaction() as connection:
        job_id = await once(app).using(connection)
    await app.cancel(job_id)
    assert await once(app) == job_id
