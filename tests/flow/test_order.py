import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass

import pytest

from queuety_async import Bury, InvalidState, Job, JobFailed, Snooze, Workflow, current_job
from tests.support.latches import Latch, fail
from tests.support.queues import advance, counts
from tests.workflows.scripts import Echo, broken, flushed


def note(app, n, key="k", **options):
    return app.dispatch("note", {"n": n}).ordered(key, **options)


async def test_order_holds_across_retries_snoozes_and_four_workers(app, database):
    runs, running = defaultdict(list), set()

    async def work(payload):
        job, (key, n) = current_job(), payload["at"]
        assert key not in running
        running.add(key)
        runs[key].append(n)
        await asyncio.sleep(0)
        running.remove(key)
        if n % 5 == 1 and job.attempt == 1:
            raise ValueError
        if n % 7 == 2 and not job.snoozes:
            raise Snooze(0.01)

    async def produce(key):
        for n in range(20):
            job = app.dispatch("work", {"at": [key, n]}).ordered(key)
            last = await job.with_priority(n % 4).on_queue("xy"[n % 2])
        await app.result(last, timeout=30)

    async with AsyncExitStack() as workers:
        for own in (database.app(retry_backoff=0.01) for _ in range(4)):
            own.register("work", work)
            await workers.enter_async_context(own.worker("*"))
        await asyncio.gather(*map(produce, range(10)))
    assert all(ns == sorted(ns) and len(ns) == 27 for ns in runs.values())
    assert await counts(app) == {"completed": 200}
    assert await database.sql("select * from {order_keys}") == []


async def test_a_delayed_job_holds_its_key_and_no_other(app, ran):
    first, second, _ = await app.batch([note(app, 1).delay(60), note(app, 2), note(app, 3, "j")])
    await app.flush()
    assert ran == [3]
    assert f"order key 'k', starting with job {first}" in await app.explain(second)
    with pytest.raises(InvalidState, match="order key"):
        await app.run_now(second)
    await advance(app, 61)
    await app.flush()
    assert ran == [3, 1, 2]


@pytest.mark.parametrize("action", ["retry", "cancel", "delete"])
async def test_a_buried_job_holds_the_rest_until_it_is_dealt_with(app, ran, action):
    app.register("flaky", fail, max_attempts=1)
    buried, second = await app.batch([app.dispatch("flaky").ordered("k"), note(app, 2)])
    await app.flush()
    await note(app, 3)
    assert await app.flush() == 0
    assert "must be retried, cancelled or deleted" in await app.explain(second)
    assert "holds up its order key" in await app.explain(buried)
    app._runtime.registry._handlers.pop("flaky")
    app.register("flaky", lambda payload: ran.append(1))
    await getattr(app, action)(buried)
    await app.flush()
    assert ran == [1, 2, 3][action != "retry" :]


async def test_a_skipped_job_that_is_retried_waits_for_the_running_one_and_goes_next(app, ran):
    @app.handler("flaky", max_attempts=1, order_key="k", on_burial="skip")
    async def flaky(payload):
        if current_job().attempt == 1:
            raise Bury
        ran.append(1)

    latch = Latch(app, order_key="k")
    buried, running, last = await app.batch(
        [{"handler": "flaky"}, {"handler": "latch"}, note(app, 3)]
    )
    async with app.worker():
        await latch.runs(running)
        with pytest.raises(InvalidState, match="is buried"):
            await app.cancel(buried)
        await app.retry(buried)
        assert f"starting with job {running}" in await app.explain(buried)
        latch.open()
        await app.result(last, timeout=30)
    assert ran == [1, 3]


async def test_a_retried_job_goes_before_a_later_one_that_depends_on_it(app, ran):
    @app.handler("flaky", max_attempts=1)
    async def flaky(payload):
        assert current_job().attempt > 1

    first = await app.chain([app.dispatch("flaky").ordered("k", "skip"), note(app, 2)])
    await app.flush()
    await app.retry(first)
    await app.flush()
    assert await counts(app) == {"completed": 2}


async def test_cancelling_or_deleting_one_cancels_no_other(app, ran):
    ids = await app.batch(note(app, n) for n in range(5))
    await app.cancel(ids[0])
    await app.delete(ids[1])
    await app.cancel(ids[3])
    await app.flush()
    assert ran == [2, 4]


async def test_a_cancelled_job_keeps_the_turn_until_its_handler_has_stopped(app, ran):
    started, release = asyncio.Event(), asyncio.Event()

    @app.handler("slow")
    async def slow(payload):
        try:
            started.set()
            await asyncio.Future()
        finally:
            await release.wait()
            ran.append("stopped")

    first, second = await app.batch([app.dispatch("slow").ordered("k"), note(app, 2)])
    async with app.worker():
        await started.wait()
        await app.cancel(first)
        assert "earlier jobs" in await app.explain(second)
        release.set()
        await app.result(second, timeout=30)
    assert ran == ["stopped", 2]


async def test_jobs_from_transactions_keep_their_places(app, ran, transaction):
    async with transaction() as connection:
        await app.batch([note(app, 1), note(app, 2).unique()]).using(connection)
    async with transaction(commits=False) as connection:
        await note(app, 0).using(connection)
    await note(app, 3)
    async with transaction() as connection:
        await note(app, 2).unique().using(connection)
        await note(app, 4).using(connection)
    await app.flush()
    assert ran == [1, 2, 3, 4]


async def test_a_batch_too_long_for_memory_is_ordered_too(app, ran, monkeypatch):
    monkeypatch.setattr("queuety_async.inserts.intake.CHUNK_JOBS", 7)
    await app.batch(note(app, n, n % 3) for n in range(30))
    await app.flush()
    assert [[n for n in ran if n % 3 == key] for key in range(3)] == [
        [*range(key, 30, 3)] for key in range(3)
    ]


async def test_an_ordered_job_that_waits_at_a_limit_keeps_the_turn(app, ran):
    await app.batch([*(note(app, n).rate_limit(1, 60).fair("t") for n in (1, 2)), note(app, 3)])
    await app.flush()
    assert ran == [1]
    await advance(app, 61)
    await app.flush()
    assert ran == [1, 2, 3]


@dataclass
class Step(Job):
    fails: bool = False

    async def handle(self):
        if self.fails and current_job().attempt == 1:
            raise Bury


@dataclass
class Provision(Workflow):
    step_key: str
    fails: bool = False
    order_key = "account"
    on_burial = "skip"

    async def handle(self):
        await self.run(Step.dispatch(self.fails).ordered(self.step_key, "skip"))
        await self.wait_for_signal("go")


async def test_a_workflow_has_the_turn_until_it_ends(app):
    first, second = await app.batch([Provision("steps"), Provision("steps")])
    await app.signal(second, "go")
    await app.flush()
    assert await counts(app) == {"pending": 2, "completed": 1}
    await app.signal(first, "go")
    await app.flush()
    assert await counts(app) == {"completed": 4}


async def test_a_step_cannot_have_its_workflows_key(app):
    job_id = await app.dispatch(Provision("account"))
    await app.flush()
    with pytest.raises(JobFailed, match="each would wait for the other"):
        await app.result(job_id)


async def test_a_workflow_resumes_only_when_its_key_is_free(app):
    buried, later = await app.batch([Provision("steps", fails=True), Provision("steps")])
    await app.flush()
    with pytest.raises(InvalidState, match="another job has the turn"):
        await app.retry(buried)
    await app.cancel(later)
    await app.retry(buried)
    await app.signal(buried, "go")
    await app.flush()
    assert await app.result(buried, timeout=0) is None


async def test_a_workflow_says_which_buried_job_holds_up_its_step(app):
    async def steps(flow):
        await flow.run_all([Echo.dispatch(word).ordered("k") for word in "ab"])

    broken.add("a")
    try:
        assert "must be retried, cancelled or deleted" in await app.explain(
            await flushed(app, steps)
        )
    finally:
        broken.clear()
