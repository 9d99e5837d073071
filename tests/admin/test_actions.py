import asyncio

import pytest

from queuety_async import ConfigurationError, Handler, InvalidState, JobFailed, JobNotFound
from queuety_async.admin import bulk
from queuety_async.transitions import purging
from tests.support.latches import Latch, explained, fail, noop
from tests.support.processes import Fleet
from tests.support.queues import advance, counts, eventually

DAY = 86400


async def test_run_now_makes_a_pending_job_due_and_retry_gives_a_buried_one_one_more_run(app):
    app.register("bad", fail, max_attempts=2)
    job_id = await app.dispatch("bad").delay(1000)
    for attempts, status in ((1, "pending"), (2, "buried"), (3, "buried")):
        right, wrong = (app.retry, app.run_now) if attempts == 3 else (app.run_now, app.retry)
        with pytest.raises(InvalidState, match=right.__name__):
            await wrong(job_id)
        await right(job_id)
        assert await app.flush() == 1
        job = await app.get(job_id)
        assert (job.attempts, len(job.errors), job.status) == (attempts, attempts, status)


async def test_a_cancelled_job_runs_only_if_it_is_retried(app):
    app.register("job", noop)
    job_id = await app.dispatch("job")
    await app.cancel(job_id)
    assert await app.flush() == 0
    await app.retry(job_id)
    job = await app.get(job_id)
    assert (job.status, job.finished_at) == ("pending", None)
    assert await app.flush() == 1


async def test_retry_buried_goes_through_every_batch_of_one_queue_or_all(app, monkeypatch):
    monkeypatch.setattr(bulk, "_BATCH", 2)
    app.register("bad", fail, max_attempts=1)
    await app.batch({"handler": "bad", "queue": queue} for queue in "aabbbab")
    await app.flush()
    assert await app.retry_buried("a") == 3
    assert await counts(app, "b") == {"buried": 4}
    assert await app.retry_buried() == 4
    assert await app.retry_buried() == 0


async def test_a_job_in_the_wrong_state_is_refused(app):
    latch = Latch(app)
    job_id = await app.dispatch("latch")
    async with app.worker():
        await latch.runs(job_id)
        for call in (app.retry, app.delete):
            with pytest.raises(InvalidState, match=r"is processing, .*: cancel it first"):
                await call(job_id)
        latch.open()
    for call in (app.retry, app.cancel):
        with pytest.raises(InvalidState, match="is completed"):
            await call(job_id)


async def test_a_cancelled_handler_keeps_its_slot_until_it_has_unwound_and_no_hook_runs(app):
    events, unwound = [], asyncio.Event()

    class Slow(Handler):
        async def handle(self, payload):
            events.append("started")
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                events.append("cancelled")
                await unwound.wait()
                raise

        async def failed(self, payload, exception):
            events.append("failed")

    app.register("slow", Slow, max_attempts=1)
    app.register("next", noop)
    slow = await app.dispatch("slow").concurrency_group("g", 1)
    async with app.worker():
        await eventually(lambda: events)
        behind = await app.dispatch("next").concurrency_group("g", 1)
        await app.cancel(slow)
        await eventually(lambda: "cancelled" in events)
        await explained(app, behind, "1 of 1 in use")
        assert (await app.get(slow)).status == "cancelled"
        unwound.set()
        await app.result(behind)
        with pytest.raises(JobFailed, match="was cancelled"):
            await app.result(slow)
    assert events == ["started", "cancelled"]


async def test_a_running_job_can_be_cancelled_and_at_once_retried_or_deleted(app):
    latch = Latch(app)
    job_id = await app.dispatch("latch")
    async with app.worker():
        await latch.runs(job_id)
        await app.cancel(job_id)
        await app.retry(job_id)
        await eventually(lambda: len(latch.started) == 2)
        await app.cancel(job_id)
        await app.delete(job_id)
    assert await counts(app) == {}


async def test_delete_leaves_nothing_of_a_job(app, database):
    app.register("bad", fail, max_attempts=1)
    buried = await app.dispatch("bad")
    await app.flush()
    for job_id in (await app.dispatch("bad").after(buried), buried):
        await app.delete(job_id)
        with pytest.raises(JobNotFound):
            await app.get(job_id)
    for table in ("jobs", "history", "failures", "links"):
        assert await database.sql(f"select * from {{{table}}}") == []


async def test_a_paused_queue_starts_nothing_and_resuming_wakes_its_workers(database):
    async with database.app(poll_interval=600) as app, app.worker(["a", "b"]):
        app.register("job", noop)
        await app.pause("a")
        await app.pause("a")
        held = await app.dispatch("job").on_queue("a")
        await app.result(await app.dispatch("job").on_queue("b"))
        assert (await app.get(held)).status == "pending"
        await app.resume("a")
        await app.result(held, timeout=30)


async def test_purge_takes_old_completed_and_cancelled_jobs_in_batches(app, monkeypatch):
    monkeypatch.setattr(purging, "_BATCH", 2)
    app.register("good", noop)
    app.register("bad", fail, max_attempts=1)
    late = await app.dispatch("good").delay(2 * DAY)
    await app.batch({"handler": handler} for handler in ["bad"] * 2 + ["good"] * 5)
    await app.cancel(await app.dispatch("good"))
    await app.flush()
    await advance(app, 2 * DAY + 1)
    await app.flush()
    assert await app.purge() == 0
    assert await app.purge(older_than_days=1) == 6
    assert await counts(app) == {"buried": 2, "completed": 1}
    assert (await app.get(late)).status == "completed"
    with pytest.raises(ConfigurationError, match="older_than_days"):
        await app.purge(-1)


async def test_workers_purge_by_themselves_after_the_retention_period(app):
    async def only_the_buried_one_is_left():
        return await counts(app) == {"buried": 1}

    app.register("good", noop)
    app.register("bad", fail, max_attempts=1)
    await app.batch([{"handler": "good"}, {"handler": "bad"}])
    await app.flush()
    await advance(app, 6 * DAY)
    await app.flush()
    assert await counts(app) == {"buried": 1, "completed": 1}
    await advance(app, 2 * DAY)
    async with app.worker():
        await eventually(only_the_buried_one_is_left)


async def test_recount_corrects_the_counts_after_an_edit_by_hand(app, database):
    await app.batch([{"handler": "job"}] * 3)
    await database.sql("delete from {jobs} where id > 1")
    await app.recount()
    assert await counts(app) == {"pending": 1}


async def test_recover_and_migrate_have_nothing_to_do_on_a_healthy_queue(app):
    latch = Latch(app)
    async with app.worker():
        await latch.runs(await app.dispatch("latch"))
        assert (await app.recover(), await app.migrate()) == (0, 0)
        latch.open()


async def test_cancel_reaches_a_job_in_another_process_without_a_poll(app, database, tmp_path):
    with Fleet(database, tmp_path) as fleet:
        job_id = await app.dispatch("work", {"gate": "never"}).max_attempts(1)
        await fleet.worker(poll_interval=600)
        await fleet.journal.shows("start", job=job_id)
        await app.cancel(job_id)
        with pytest.raises(JobFailed, match="was cancelled"):
            await app.result(job_id, timeout=30)
        await app.result(await app.dispatch("work"))
        assert fleet.journal.entries("cancelled", job=job_id)
        assert not fleet.journal.entries("failed")
