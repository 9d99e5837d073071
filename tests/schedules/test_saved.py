import asyncio

import pytest

from queuety_async import InvalidJob, InvalidState
from queuety_async.schedules import saved
from tests.schedules.test_schedules import Digest, move_to, ticks
from tests.support.latches import noop
from tests.support.queues import advance, counts, eventually


async def test_each_tick_is_one_job_though_no_worker_declares_it(app, database, monkeypatch):
    monkeypatch.setattr(saved, "_BATCH", 4)
    await move_to(app, "2091-01-01T00:00:01Z")
    await asyncio.gather(*(app.save_schedule(f"s{n}", Digest(str(n)), every=600) for n in range(9)))
    async with database.app() as b, database.app() as c:
        for _ in range(6):
            await asyncio.gather(b.flush(), c.flush())
            await advance(app, 240)
    assert sorted(await ticks(app)) == ["01T00:10"] * 9 + ["01T00:20"] * 9


async def test_a_pending_job_keeps_its_options_and_missed_ticks_become_one(app):
    await move_to(app, "2091-01-01T00:30Z")
    job = Digest.dispatch("acme").on_queue("mail").with_meta(tenant="acme").ordered("acme").fair(7)
    await app.save_schedule("acme", job, cron="0 7 * * *", tz="Europe/Berlin")
    await move_to(app, "2091-01-04T12:00Z")
    assert await app.flush() == 1
    (job,), (schedule,) = await app.jobs(), await app.schedules()
    assert (job.queue, job.meta, job.result) == (
        "mail",
        {"tenant": "acme"},
        "2091-01-04T06:00:00+00:00",
    )
    assert (schedule.saved, schedule.last_job_id, schedule.next_run.day) == (True, job.id, 5)


async def test_replacing_keeps_a_due_tick_unless_the_timing_changes(app):
    await move_to(app, "2091-01-01T00:00:01Z")
    for name in ("same", "retimed", "deleted"):
        await app.save_schedule(name, Digest(), every=600)
    await advance(app, 700)
    await app.save_schedule("same", Digest("new"), every=600)
    await app.save_schedule("retimed", Digest(), every=3600)
    assert [await app.delete_schedule("deleted") for _ in range(2)] == [True, False]
    await app.flush()
    assert [job.payload for job in await app.jobs()] == [{"audience": "new"}]
    assert [s.name for s in await app.schedules(limit=1, after="retimed")] == ["same"]


async def test_skip_drops_ticks_while_the_last_is_unfinished(app):
    await app.save_schedule("s", "unknown", every=600, overlap="skip")
    for _ in range(3):
        await advance(app, 600)
        await app.flush()
    assert await counts(app) == {"pending": 1}


async def test_a_running_worker_hears_of_it_and_outlives_a_clock_that_was_ahead(app, database):
    async def has_run(times):
        async def check():
            return (await counts(app)).get("completed", 0) >= times

        await eventually(check)

    async def is_rewound():
        (schedule,) = await app.schedules()
        return schedule.next_run < schedule.last_run

    async with database.app(poll_interval=600).worker():
        await app.save_schedule("s", Digest(), every=0.05)
        await has_run(3)
        await app.save_schedule("s", Digest(), every=3600)
        before = (await counts(app))["completed"]
        await advance(app, 86400)
        await eventually(lambda: is_ahead(app))
        await advance(app, -86400)
        await eventually(is_rewound)
        await has_run(before + 1)


async def is_ahead(app):
    (schedule,) = await app.schedules()
    return (schedule.next_run - schedule.last_run).total_seconds() == 3600


async def test_a_spoiled_row_stops_no_other(app, database, caplog):
    for name in "ab":
        await app.save_schedule(name, Digest(), every=60)
    await database.sql("update {saved_schedules} set job = 'oops' where name = 'a'")
    await advance(app, 61)
    assert await app.flush() == 1 and "'a' cannot be read" in caplog.text


async def test_what_cannot_be_saved_is_refused(app, database):
    app.register("job", noop)
    app.schedule("job", every=600)
    await app.flush()
    async with database.app() as other:
        for own in (app, other):
            with pytest.raises(InvalidState, match="declared in code"):
                await own.save_schedule("job", Digest(), every=60)
    with pytest.raises(InvalidJob, match="apply only once"):
        app.save_schedule("s", Digest.dispatch().after(1), every=60)
    with pytest.raises(InvalidJob, match="bytes at most"):
        app.save_schedule("s", Digest("x" * 300_000), every=60)
    with pytest.raises(InvalidJob, match="not valid"):
        app.save_schedule("s", Digest.dispatch(), cron="61 * * * *")
