from tests.support.latches import noop
from tests.support.queues import advance, counts


def release(database, *, declares):
    app = database.app()
    app.register("report", noop)
    if declares:
        app.schedule("report", every=3600)
    return app


async def test_a_restored_schedule_runs_no_tick_from_while_it_was_removed(database):
    async with release(database, declares=True) as app:
        await app.flush()
        await release(database, declares=False).flush()
        assert await database.sql("select removed from {schedules}") == [(1,)]
        await advance(app, 7200)
        await app.flush()
        assert await counts(app) == {}
        await advance(app, 3600)
        assert await app.flush() == 1


async def test_a_worker_of_other_queues_does_not_remove_a_schedule(database):
    async with release(database, declares=True) as app:
        await app.flush()
        await release(database, declares=False).flush("video")
        await advance(app, 7200)
        assert await app.flush() == 1


async def test_a_schedule_that_no_worker_declares_is_flagged(database):
    async with release(database, declares=True) as web:
        async with release(database, declares=False).worker():
            assert [schedule.workers for schedule in await web.schedules()] == [0]
        async with web.worker():
            assert [schedule.workers for schedule in await web.schedules()] == [1]
