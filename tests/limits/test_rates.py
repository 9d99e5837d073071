from queuety_async import Snooze, current_job
from tests.support.latches import noop
from tests.support.queues import advance


async def test_the_window_slides(app):
    app.register("job", noop, rate_limit=(3, 1000))
    await app.batch([{"handler": "job"}] * 2)
    assert await app.flush() == 2
    await advance(app, 600)
    ids = await app.batch([{"handler": "job"}] * 6)
    assert await app.flush() == 1
    assert "held by the 1000 s rate limit of 'job' (3 of 3 in use)" in await app.explain(ids[-1])
    for seconds, admitted in ((300, 0), (101, 2), (600, 1), (400, 2)):
        await advance(app, seconds)
        assert await app.flush() == admitted


async def test_a_rate_is_each_handlers_own_unless_they_share_a_key(app):
    for name in "ab":
        app.register(name, noop, rate_limit=(1, 1000))
        await app.batch([{"handler": name}] * 2)
    assert await app.flush() == 2
    await app.batch(app.dispatch(name).rate_limit(3, 1000, key="api") for name in "abab")
    assert await app.flush() == 3


async def test_a_worker_wakes_by_itself_and_starts_no_job_inside_the_window(database):
    async with database.app(poll_interval=600) as app, app.worker():
        app.register("job", noop, rate_limit=(2, 0.05))
        ids = await app.batch([{"handler": "job"}] * 8)
        for job_id in ids:
            await app.result(job_id, timeout=30)
        starts = sorted(job.started_at.timestamp() for job in await app.jobs())
    assert all(later - earlier > 0.0499 for earlier, later in zip(starts, starts[2:], strict=False))


async def test_a_rate_above_one_round_of_promotions_is_reached(app):
    app.register("job", noop, rate_limit=(250, 1000))
    await app.batch([{"handler": "job"}] * 520)
    assert await app.flush() == 250
    await advance(app, 1001)
    assert await app.flush() == 250


async def test_a_deploy_that_removes_a_rate_frees_its_jobs(app, database):
    app.register("job", noop, rate_limit=(1, 3600))
    await app.batch([{"handler": "job"}] * 4)
    assert await app.flush() == 1
    async with database.app() as deployed:
        deployed.register("job", noop)
        assert await deployed.flush() == 3


async def test_a_snooze_with_a_key_holds_every_job_under_that_key(app):
    @app.handler("call", rate_limit=(100, 1, "api"))
    async def call(payload):
        if payload and not current_job().snoozes:
            raise Snooze(500, key="api")

    app.register("elsewhere", noop, rate_limit=(100, 1, "other"))
    snoozer = await app.dispatch("call", {"refused": True})
    await app.flush()
    held = await app.dispatch("call")
    await app.dispatch("elsewhere")
    assert await app.flush() == 1
    assert "is held by a snooze of the rate key 'api', " in await app.explain(held)
    assert len(await app.limits(limit=1)) == 1
    await advance(app, 501)
    assert await app.flush() == 2
    assert (await app.get(snoozer)).attempts == 1


async def test_a_snooze_of_a_key_that_the_job_has_no_rate_for_is_refused(app):
    @app.handler("job", rate_limit=(10, 60))
    async def job(payload):
        raise Snooze(30, key="provider")

    job_id = await app.dispatch("job")
    await app.flush()
    (error,) = (await app.get(job_id)).errors
    assert "rate_limit = (max, window, 'provider')" in error.message
    assert not any("snooze" in limit.description for limit in await app.limits())


async def test_many_snoozes_of_one_key_show_as_one(app):
    @app.handler("job", rate_limit=(100, 60, "provider"))
    async def job(payload):
        raise Snooze(30, key="provider")

    await app.batch([{"handler": "job"}] * 10)
    await app.flush()
    (snooze,) = [limit for limit in await app.limits() if "snooze" in limit.description]
    assert (snooze.used, snooze.capacity) == (1, 1)
