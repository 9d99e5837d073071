import asyncio

import pytest

from queuety_async import (
    ConfigurationError,
    JobFailed,
    JobNotFound,
    JobStatus,
    Priority,
    Progress,
    ResultTimeout,
    current_job,
)
from tests.support.latches import Latch, fail, noop
from tests.support.queues import advance


async def test_a_record_tells_the_jobs_whole_story(app):
    @app.handler("job")
    async def job(payload):
        if current_job().attempt == 1:
            raise KeyError("first")
        await current_job().progress(1, 2, "half")
        return await app.dispatch("child").delay(1000)

    job_id = await app.dispatch("job", {"n": 1}).on_queue("q").with_priority(2).with_meta(t="a")
    await app.flush()
    await advance(app, 61)
    await app.flush()
    got = await app.get(job_id)
    assert (got.handler, got.queue, got.payload, got.meta) == ("job", "q", {"n": 1}, {"t": "a"})
    assert (got.priority, got.status) == (Priority.HIGH, JobStatus.COMPLETED)
    assert (got.attempts, got.max_attempts, got.progress) == (2, 3, Progress(1, 2, "half"))
    (error,) = got.errors
    assert got.created_at <= error.at < got.available_at <= got.started_at <= got.finished_at
    assert (error.attempt, error.type, error.message) == (1, "KeyError", "'first'")
    assert 'raise KeyError("first")' in error.traceback
    (child,) = await app.jobs(parent=job_id)
    assert (child.id, child.parent_id, child.meta) == (got.result, job_id, {"t": "a"})


async def test_jobs_are_filtered_and_paged_newest_first_and_counted(app):
    async def ids(**filters):
        return [job.id for job in await app.jobs(**filters)]

    app.register("good", noop)
    app.register("bad", fail, max_attempts=1)
    latch = Latch(app)
    done = await app.dispatch("good").with_meta(tenant="a", region="x")
    buried = await app.dispatch("bad").on_queue("other").with_meta(tenant="b")
    waiting = await app.dispatch("good").delay(1000).with_meta(tenant="a")
    cancelled = await app.dispatch("good")
    await app.cancel(cancelled)
    await app.flush()
    running = await app.dispatch("latch")
    async with app.worker():
        await latch.runs(running)
        by_status = {str(status): await ids(status=status) for status in JobStatus}
        assert await app.stats() == {status: len(found) for status, found in by_status.items()}
        latch.open()
    assert by_status == {
        "pending": [waiting],
        "processing": [running],
        "completed": [done],
        "failed": [],
        "buried": [buried],
        "cancelled": [cancelled],
    }
    assert await ids(limit=2) == [running, cancelled]
    assert await ids(limit=2, before=cancelled) == [waiting, buried]
    assert await ids(queue="other") == [buried]
    assert await ids(handler="good", before=cancelled) == [waiting, done]
    assert await ids(meta={"tenant": "a"}) == [waiting, done]
    assert await ids(meta={"tenant": "a", "region": "x"}) == [done]
    assert await ids(meta={"tenant": "' or 1=1 --"}) == await ids(queue="%") == []
    assert await app.stats("other") == dict.fromkeys(JobStatus, 0) | {"buried": 1}


async def test_long_payloads_and_results_can_be_cut(app):
    app.register("job", lambda payload: 12345678)
    await app.dispatch("job", {"a": 1})
    await app.flush()
    for cut_at, payload, result in ((8, {"a": 1}, 12345678), (6, '{"a":1', "123456")):
        (job,) = await app.jobs(cut_at=cut_at)
        assert (job.payload, job.result) == (payload, result)


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"status": "burried"}, "did you mean 'buried'"),
        ({"limit": 0}, "limit"),
        ({"before": "7"}, "before must be a job's id"),
        ({"meta": "tenant"}, "meta must be a dict"),
    ],
)
def test_a_bad_filter_is_refused_by_name(sqlite_database, filters, message):
    with pytest.raises(ConfigurationError, match=message):
        sqlite_database.app().jobs(**filters)


async def test_every_call_that_takes_an_id_refuses_an_unknown_one(app):
    calls = app.get, app.explain, app.result, app.retry, app.cancel, app.delete, app.workflow
    for call in (*calls, app.dependencies, lambda job_id: app.signal(job_id, "go")):
        for job_id in (7, -1, 10**30):
            with pytest.raises(JobNotFound):
                await call(job_id)
        with pytest.raises(ConfigurationError, match="id is an int"):
            await call("7")


async def test_result_waits_and_ends_with_its_job_however_that_ends(app, database):
    app.register("good", lambda payload: 42)
    app.register("bad", fail, max_attempts=1)
    good, bad, cancelled = await app.batch({"handler": h} for h in ("good", "bad", "unknown"))
    async with database.app() as client:
        with pytest.raises(ResultTimeout, match="still pending") as caught:
            await client.result(good, timeout=0.01)
        assert isinstance(caught.value, TimeoutError)
        waits = asyncio.gather(*map(client.result, (good, bad, cancelled)), return_exceptions=True)
        await app.flush()
        await app.cancel(cancelled)
        value, *errors = await waits
        assert value == await client.result(good, timeout=0) == 42
    assert [(type(e), e.status) for e in errors] == [
        (JobFailed, "buried"),
        (JobFailed, "cancelled"),
    ]


async def test_explain_names_each_reason(app):
    async def why(job_id):
        return (await app.explain(job_id)).removeprefix(f"Job {job_id} ")

    latch = Latch(app)
    app.register("bad", fail, max_attempts=1)
    buried = await app.dispatch("bad")
    await app.flush()
    assert await why(buried) == "is buried (ValueError: no good)."
    running, ready, unknown = await app.batch({"handler": h} for h in ("latch", "latch", "new"))
    assert await why(ready) == "has no live worker for its queue 'default'."
    async with app.worker(concurrency=1):
        await latch.runs(running)
        assert await why(running) == "is running its attempt 1."
        assert await why(ready) == "is ready, and waits for its turn on the queue 'default'."
        assert await why(unknown) == "has no live worker for its handler 'new'."
        later = await app.dispatch("latch").delay(1000)
        assert (await why(later)).startswith("is due later, at 20")
        await app.pause("default")
        assert await why(ready) == "is on the queue 'default', which is paused."
        assert (await why(later)).endswith(" s, and is on the queue 'default', which is paused.")
        latch.open()
    assert await why(running) == "is completed."


async def test_workers_and_queues_show_who_serves_what(app):
    app.register("job", noop)
    await app.pause("b")
    await app.batch([{"handler": "job", "queue": "b"}, {"handler": "job", "queue": "c"}])
    async with app.worker(["a", "b"], concurrency=7) as worker:
        (record,) = await app.workers()
        assert (record.id, record.queues, record.concurrency) == (worker.id, ["a", "b"], 7)
        assert record.alive and "job" in record.handlers
        assert [(q.name, q.paused, q.workers, q.unserved_handlers) for q in await app.queues()] == [
            ("a", False, 1, []),
            ("b", True, 1, []),
            ("c", False, 0, ["job"]),
        ]
    assert await app.workers() == []


async def test_metrics_cover_the_period_asked_for(app):
    app.register("good", noop)
    app.register("bad", fail, max_attempts=1)
    await app.batch({"handler": handler} for handler in ("good", "good", "bad"))
    await app.flush()
    recent = await app.metrics()
    assert recent.handlers["good"].outcomes == {"completed": 2}
    assert recent.queues["default"].outcomes == {"completed": 2, "buried": 1}
    await advance(app, 3 * 3600)
    assert (await app.metrics()).handlers == {}
    assert (await app.metrics(minutes=300)).handlers.keys() == {"good", "bad"}
    assert (await app.metrics(minutes=None)).total.outcomes == recent.total.outcomes
