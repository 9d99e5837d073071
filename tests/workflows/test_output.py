"""`emit` and `watch`."""

import asyncio

import pytest

from queuety_async import InvalidJob, JobNotFound, Queuety, Snooze, current_job
from queuety_async.storage.records import Lease, Output, Stream
from tests.support.queues import advance
from tests.workflows.scripts import flushed, ran


@pytest.fixture
def app(app):
    @app.handler("talk")
    async def talk(payload):
        for word in payload["words"]:
            await current_job().emit(word)

    return app


async def heard(app, job_id, after=0):
    return [event.value async for event in app.watch(job_id, after)]


async def test_output_is_numbered_resumable_and_purged_with_its_job(app):
    job_id = await app.dispatch("talk", {"words": ["a", {"b": [1]}, None, "\0\n✓"]})
    await app.flush()
    events = [event async for event in app.watch(job_id)]
    assert [(e.number, e.job_id, e.attempt) for e in events] == [
        (n, job_id, 1) for n in (1, 2, 3, 4)
    ]
    assert await heard(app, job_id, after=1) == [{"b": [1]}, None, "\0\n✓"]
    assert await heard(app, job_id, after=9) == []
    assert len(await asyncio.to_thread(lambda: list(app.watch(job_id).blocking()))) == 4
    await app.purge(0)
    for kind in (Output, Stream):
        assert await app._runtime.database.read(lambda tx, kind=kind: tx.find(kind)) == []
    with pytest.raises(JobNotFound):
        await heard(app, job_id)


async def test_a_watcher_elsewhere_sees_each_value_while_the_job_runs(app, database):
    seen = asyncio.Semaphore(0)

    @app.handler("dialogue")
    async def dialogue(payload):
        for n in range(5):
            await current_job().emit(n)
            await seen.acquire()

    async with database.app() as other, app.worker():
        job_id, numbers = await app.dispatch("dialogue"), []
        idle = other.watch(job_id)  # it is never read again
        assert (await anext(idle)).value == 0
        async for event in other.watch(job_id):
            numbers.append(event.value)
            seen.release()
    assert numbers == [0, 1, 2, 3, 4]


async def test_many_values_share_commits_and_many_watchers_share_reads(app, monkeypatch):
    database, reads = app._runtime.database, []
    read = database.storage.read
    job_id = await app.dispatch("talk", {"words": [*range(10_000)]})
    short = await app.dispatch("talk", {"words": ["a", "b"]})
    await app.flush()
    assert await heard(app, job_id) == [*range(10_000)]
    assert len(await database.read(lambda tx: tx.find(Output))) < 1000
    monkeypatch.setattr(database.storage, "read", lambda work: reads.append(1) or read(work))
    assert await asyncio.gather(*(heard(app, short) for _ in range(1000))) == [["a", "b"]] * 1000
    assert len(reads) < 20


async def test_a_workflow_s_output_has_its_descendants_and_no_replay(app):
    async def inner():
        await current_job().emit("in a step")

    async def script(flow):
        job = current_job()  # it outlives this attempt, once the workflow is kept in memory
        try:
            await job.emit("begun")
            await flow.step(inner)
            for n in range(12):
                await flow.run(app.dispatch("talk", {"words": [n]}))
                await job.emit(-n)
        finally:
            await job.emit("ended")

    job_id = await flushed(app, script)
    middle = [value for n in range(12) for value in (n, -n)]
    assert await heard(app, job_id) == ["begun", "in a step", *middle, "ended"]
    assert {event.attempt async for event in app.watch(job_id)} == {1}
    assert await heard(app, job_id + 3) == [2]


async def test_every_new_start_is_told_apart_by_its_attempt(app):
    @app.handler("flaky")
    def flaky(payload):
        ran.append("run")
        current_job().emit("a").blocking()
        current_job().emit("b").blocking()
        if len(ran) < 3:
            raise Snooze(1) if len(ran) == 1 else ValueError

    job_id = await app.dispatch("flaky")
    for _ in range(3):
        await app.flush()
        await advance(app, 3600)
    assert [event.attempt async for event in app.watch(job_id)] == [1, 1, 2, 2, 3, 3]


async def test_output_is_bounded_over_all_attempts(database):
    async with database.app(max_payload_bytes=1000) as app:

        @app.handler("loud", max_attempts=2)
        async def loud(payload):
            with pytest.raises(InvalidJob, match="would not arrive"):
                current_job().emit({1, 2})
            await current_job().emit("x" * 600)
            raise ValueError

        job_id = await app.dispatch("loud")
        for _ in range(2):
            await app.flush()
            await advance(app, 3600)
        assert "output may have 1,000 bytes" in (await app.get(job_id)).errors[1].message
        assert len(await heard(app, job_id)) == 1


@pytest.mark.slow
async def test_a_worker_that_has_lost_its_lease_adds_nothing(app):
    @app.handler("zombie")
    async def zombie(payload):
        ran.append(word := "fresh" if ran else "stale")
        if word == "stale":
            await app._runtime.database.write(lambda tx: tx.take(Lease))
            await app.recover()
        await current_job().emit(word)

    async with app.worker():
        assert await heard(app, await app.dispatch("zombie")) == ["fresh"]


async def test_output_in_a_transaction_is_kept(app):
    @app.handler("atomic")
    async def atomic(payload):
        async with current_job().transaction():
            await current_job().emit("inside")
        await current_job().emit("after")

    async with app.worker():
        assert await heard(app, await app.dispatch("atomic")) == ["inside", "after"]


async def test_it_works_under_testing():
    app = Queuety()

    @app.handler("talk")
    def talk(payload):
        current_job().emit("a").blocking()

    async with app.testing() as queue:
        job_id = await app.dispatch("talk")
        await queue.flush()
        assert await heard(app, job_id) == ["a"]


async def test_a_watcher_can_tell_which_steps_a_workflow_repeats(app):
    async def talk(word):
        await current_job().emit(word)
        ran.append(word)
        assert ran != ["a", "b"]

    async def script(flow):
        for word in "abc":
            await flow.step(talk, word)

    job_id = await flushed(app, script)
    await advance(app, 3600)
    await app.flush()
    await app.retry(job_id, from_step=2)
    await app.flush()
    seen = " ".join([f"{e.value}{e.step}.{e.attempt}" async for e in app.watch(job_id)])
    assert seen == "a1.1 b2.1 b2.2 c3.2 b2.3 c3.3"
