"""A large payload is stored apart from its job, and must follow it everywhere."""

from queuety_async import Bury

LARGE = {"text": "é\x00" * 5000 + "needle"}


async def stored_apart(database):
    if database.backend == "sqlite":
        return (await database.sql("select count(*) from {payloads}"))[0][0]


async def test_it_survives_a_burial_and_a_retry_and_goes_with_the_purge(app, database):
    seen = []

    @app.handler("work")
    async def work(payload):
        seen.append(payload)
        if seen.count(LARGE) == 1 and payload == LARGE:
            raise Bury("once")

    _, job_id, _ = await app.batch([{"handler": "work", "payload": p} for p in ({}, LARGE, {})])
    assert [job.id for job in await app.jobs(search="needle")] == [job_id]
    await app.flush()
    assert (await app.get(job_id)).payload == LARGE
    assert [job.id for job in await app.jobs(search="needle")] == [job_id]
    await app.retry(job_id)
    await app.flush()
    assert seen == [{}, LARGE, {}, LARGE]
    assert await app.purge(0) == 3
    assert not await stored_apart(database)


async def test_a_debounced_job_changes_between_large_and_small(app, database):
    for payload in ({"n": 1}, LARGE, LARGE | {"n": 2}, {"n": 3}):
        job_id = await app.dispatch("work", payload).debounce("key", wait=60)
        assert (await app.get(job_id)).payload == payload
    assert not await stored_apart(database)
