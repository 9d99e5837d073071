import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

from queuety_async import Job, current_job
from tests.support.latches import noop
from tests.support.queues import advance, counts, eventually


@dataclass
class Digest(Job):
    audience: str = "all"

    async def handle(self):
        return current_job().scheduled_for.isoformat()


async def move_to(app, instant):
    now = await app._runtime.database.read(lambda tx: tx.now())
    await advance(app, datetime.fromisoformat(instant).timestamp() - now)


async def ticks(app):
    return [job.result[8:16] for job in reversed(await app.jobs())]


async def test_each_tick_is_enqueued_once_by_workers_that_keep_restarting(app, database):
    await move_to(app, "2091-01-01T00:00:01Z")
    async with database.app() as b, database.app() as c:
        for declarer in (app, b, c):
            declarer.schedule(Digest, every=600)
        for _ in range(9):
            await asyncio.gather(app.flush(), b.flush(), c.flush())
            await advance(app, 240)
    assert await ticks(app) == ["01T00:10", "01T00:20", "01T00:30"]


async def test_missed_ticks_become_one_run_and_a_new_schedule_has_missed_none(app):
    await move_to(app, "2091-01-01T00:30Z")
    app.schedule(Digest("staff"), cron="@hourly", queue="mail", name="hourly")
    assert await app.flush() == 0
    await move_to(app, "2091-01-03T05:30Z")
    assert await app.flush() == 1
    (job,), (schedule,) = await app.jobs(), await app.schedules()
    assert (job.queue, job.payload) == ("mail", {"audience": "staff"})
    assert (schedule.name, schedule.last_job_id) == ("hourly", job.id)
    assert schedule.last_run == datetime(2091, 1, 3, 5, tzinfo=UTC)
    assert schedule.next_run == datetime(2091, 1, 3, 6, tzinfo=UTC)


@pytest.mark.parametrize(
    ("night", "expected"), [("2091-03-25", "25T01:00"), ("2091-10-28", "28T00:30")]
)
async def test_a_nightly_job_runs_once_across_a_clock_change(app, night, expected):
    await move_to(app, f"{night}T00:05Z")
    app.schedule(Digest, cron="30 2 * * *", tz="Europe/Berlin")
    for _ in range(6):
        await app.flush()
        await advance(app, 1800)
    assert await ticks(app) == [expected]


@pytest.mark.parametrize(("overlap", "waiting"), [("allow", 3), ("skip", 1)])
async def test_skip_drops_ticks_while_the_last_is_unfinished(app, overlap, waiting):
    await move_to(app, "2091-01-01T00:00:01Z")
    app.register("job", noop)
    app.schedule("job", every=600, overlap=overlap)
    await app.pause("default")
    for _ in range(3):
        await app.flush()
        await advance(app, 600)
    await app.flush()
    await app.resume("default")
    assert await app.flush() == waiting
    await advance(app, 600)
    assert await app.flush() == 1


async def test_a_schedule_that_is_no_longer_declared_stops_and_a_retimed_one_starts_anew(
    app, database
):
    await move_to(app, "2091-01-01T00:00:01Z")
    app.schedule(Digest, every=600)
    await app.flush()
    await advance(app, 7200)
    async with database.app() as deployed:
        assert await deployed.flush() == 0
        async with deployed.worker():
            assert await deployed.schedules() == []
        deployed.schedule(Digest, cron="@hourly")
        assert await deployed.flush() == 0
        await advance(app, 3600)
        assert await deployed.flush() == 1


async def test_a_running_worker_wakes_for_each_tick_with_the_payload_as_declared(database):
    async def three_ran():
        return (await counts(app)).get("completed", 0) >= 3

    app, payload = database.app(poll_interval=600), {"ids": [1]}
    app.register("job", noop)
    app.schedule("job", payload, every=0.03)
    payload["ids"].append(2)
    async with app.worker():
        await eventually(three_ran)
        assert (await app.jobs())[0].payload == {"ids": [1]}
