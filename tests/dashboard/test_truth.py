"""In each kind of trouble, the pages and `health()` say what is so."""

import threading

import pytest

from tests.dashboard.visiting import Doomed, Double, words
from tests.support.latches import Latch, explained, fail, noop
from tests.support.processes import Fleet, exit_code
from tests.support.queues import advance, eventually, reaches
from tests.workflows.scripts import Echo, broken, flushed, say


async def kinds(app):
    return {concern.kind for concern in (await app.health()).concerns}


async def test_a_killed_worker_leaves_a_trace(app, client, database, tmp_path):
    with Fleet(database, tmp_path) as fleet:
        worker = await fleet.worker("tests.dashboard.doomed_worker")
        await reaches(app, await app.dispatch("hold"), "processing")
        await eventually(app.schedules)
        assert await kinds(app) == set()
        worker.kill()
        await exit_code(worker)
    await advance(app, 120)
    overview = words(await client.get("/"))
    assert "No worker is running to recover the jobs" in overview
    assert "the queue 'default', which has 1 job stuck with a worker that is gone" in overview
    assert f":{worker.pid}" in words(await client.get("/jobs/1"))

    app.register("hold", noop)
    async with app.worker():
        await reaches(app, 1, "completed")
        await eventually(lambda: shows(client, "/workers", "Workers that died"))
        assert await kinds(app) == {"dead_worker", "stopped_schedules"}
        assert "Not running" in words(await client.get("/schedules"))
        assert "Removed" in words(await client.post("/schedules/remove", data={"name": "leap"}))
    await advance(app, 3600)
    assert await kinds(app) == set()
    assert [dead.pid for dead in (await app.health()).dead_workers] == [worker.pid]


async def shows(client, path, text):
    return text in words(await client.get(path))


async def test_a_schedule_on_a_paused_queue_is_not_running(app, client):
    app.schedule(Doomed(), every=3600, name="hourly", tz="Asia/Tokyo")
    await app.flush()
    await advance(app, 3600)
    async with app.worker():
        await eventually(lambda: shows(client, "/schedules", "#1 Buried"))
        assert not await shows(client, "/schedules", "Not running")
        await app.pause("default")
        assert await shows(client, "/schedules", "Not running")
        assert await shows(client, "/schedules", "JST")


async def test_a_retried_job_does_not_hide_the_oldest_wait(app):
    await app.dispatch(Doomed())
    await app.flush()
    await app.dispatch(Double(1))
    await advance(app, 300)
    await app.retry(1)
    assert (await app.queues())[0].oldest_wait == pytest.approx(330, abs=30)


async def test_a_handler_that_only_fails_needs_attention(app, client):
    app.register("charge", fail, backoff=600)
    await app.dispatch("charge")
    await app.flush()
    assert await shows(client, "/", "1 of the last 1 attempts of 'charge' failed")
    assert await shows(client, "/jobs", "Due in")
    await advance(app, 7200)
    assert "failing" in await kinds(app)
    await app.cancel(1)
    assert ((await app.get(1)).ran_for or 0) < 22
    assert "failing" not in await kinds(app)


async def test_failures_are_not_hidden_by_earlier_successes(app):
    app.register("divide", lambda payload: 1 / payload["by"], backoff=600)
    for by in (1, 0):
        await app.batch([{"handler": "divide", "payload": {"by": by}}] * (50 if by else 5))
        await app.flush()
        await advance(app, 120)
    assert "failing" in await kinds(app)


async def test_a_cancelled_thread_is_said_to_run_on(app, client):
    began, release = threading.Event(), threading.Event()
    app.register("thread", lambda payload: began.set() or release.wait(30))
    await app.dispatch("thread")
    async with app.worker():
        await eventually(began.is_set)
        await app.cancel(1)
        assert await shows(client, "/jobs/1", "Cancelled, still running")
        assert await shows(client, "/jobs?status=cancelled", "Cancelled, still running")
        release.set()
        await explained(app, 1, "cancelled")


async def test_times_and_attempts_are_true(app, client):
    async def nap(flow):
        await flow.step(say, "first")
        await flow.sleep(19)

    await flushed(app, nap)
    await advance(app, 19)
    await app.flush()
    assert (await app.get(1)).ran_for >= 19
    app.register("bad", fail, max_attempts=1)
    job_id = await app.dispatch("bad")
    await app.flush()
    await app.retry(job_id)
    await app.flush()
    assert await shows(client, f"/jobs/{job_id}", "Attempts 2, with retries by hand")


async def test_a_full_group_in_a_full_worker_counts_what_waits(app, client):
    latch = Latch(app, concurrency_group="gpu", concurrency_limit=1)
    await app.dispatch("latch")
    async with app.worker(concurrency=1):
        await latch.runs(1)
        await app.batch([{"handler": "latch"}] * 3)
        (limit,) = await app.limits()
        assert limit.held_jobs + limit.other_pending == 3
        assert not await shows(client, "/limits", "None held")
        latch.open()


async def test_keys_show_their_heads_and_backlogs(app, client):
    await app.batch(job.ordered("account-7") for job in (Doomed.dispatch(), Double.dispatch(1)))
    await app.flush()
    await app.batch(Double.dispatch(1).fair(key) for key in ("big", "big", "small"))
    assert await shows(client, "/limits", "account-7 #1 1")
    assert await shows(client, "/limits", "big default 2 small default 1")
    assert "blocked_keys" in await kinds(app)


async def test_a_job_links_to_what_failed_or_was_cancelled_with_it(app, client):
    async def fan(flow):
        await flow.wait_for_signal("go")
        await flow.run_all([Echo("good"), Echo("bad")])

    broken.add("bad")
    await app.signal(await flushed(app, fan), "go", {"by": "ada"})
    await app.flush()
    page = words(await client.get("/jobs/1"))
    assert '{"by":"ada"}' in page and "Failed: #3" in page
    dependant = await Double.dispatch(2).after(first := await Double.dispatch(1))
    await app.cancel(first)
    assert await shows(client, f"/jobs/{first}", f"Cancelled with it #{dependant}")
