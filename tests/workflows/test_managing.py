import asyncio
from contextlib import suppress
from dataclasses import dataclass

import pytest

from queuety_async import BudgetExceeded, InvalidState, Job, JobFailed, current_job
from queuety_async.admin import actions
from tests.support.latches import Latch
from tests.support.queues import advance, counts, eventually, reaches
from tests.workflows.scripts import Echo, broken, flushed, outcome, ran, scripted


@dataclass
class Spawn(Job):
    async def handle(self):
        with suppress(BudgetExceeded):
            for _ in range(10):
                await Echo.dispatch("spawned")


async def test_going_over_budget_raises_before_any_child_of_the_step_is_dispatched(app):
    async def main(self):
        await self.run(Echo.dispatch("a").cost_units(3))
        with pytest.raises(BudgetExceeded, match=r"used 3 of its 5 cost units, .* 3 more"):
            await self.run_all([Echo("x")] * 3)
        await self.run_all([Echo("b")] * 2)

    record = await app.workflow(await flushed(app, main, budget=5))
    assert ran == ["a", "b", "b"]
    assert [step.status for step in record.steps] == ["completed", "over budget", "completed"]
    assert (record.max_cost_units, record.cost_units_used) == (5, 5)


async def test_nested_workflows_that_run_at_once_spend_one_budget_exactly(app):
    async def spender(self):
        with suppress(BudgetExceeded):
            while True:
                await self.run(Echo("leaf"))

    async def frugal(self):
        with suppress(BudgetExceeded):
            while True:
                await self.run(Echo("frugal"))

    async def main(self):
        await self.run_all([scripted(frugal, budget=1), *[scripted(spender)] * 4])

    job_id = await app.dispatch(scripted(main, budget=20))
    async with app.worker(concurrency=2), app.worker(concurrency=2):
        await app.result(job_id)
    assert (len(ran), ran.count("frugal")) == (15, 1)
    assert (await app.workflow(job_id)).cost_units_used == 20


async def test_jobs_that_a_plain_child_dispatches_count_against_the_budget(app):
    async def main(self):
        await self.run(Spawn())

    await outcome(app, main, budget=4)
    assert ran == ["spawned"] * 3


@pytest.mark.parametrize("reraise", ["as it is", "wrapped", "while handling"])
async def test_a_retry_resumes_at_the_step_that_failed(app, reraise):
    async def main(self):
        await self.run(Echo("a"))
        try:
            await self.run_all([Echo("b"), Echo("c")])
        except JobFailed as error:
            if reraise == "wrapped":
                raise RuntimeError from error
            if reraise == "while handling":
                raise RuntimeError  # noqa: B904
            raise
        return await self.run(Echo("d"))

    broken.add("c")
    job_id = await app.dispatch(scripted(main)).max_attempts(1)
    await app.flush()
    assert (await app.get(job_id)).status == "buried"
    broken.clear()
    await app.retry(job_id)
    await app.flush()
    assert await app.result(job_id, timeout=0) == "D"
    assert ran == ["a", "b", "c", "c", "d"]


@pytest.mark.parametrize("how", ["the outermost", "all at once", "the child first"])
async def test_a_retry_reaches_the_failed_child_of_a_nested_workflow(app, how):
    async def inner(self):
        return await self.run(Echo("bad"))

    async def main(self):
        return await self.run(scripted(inner))

    broken.add("bad")
    job_id = await flushed(app, main)
    assert await counts(app) == {"buried": 3}
    assert (await app.get(job_id)).attempts == 1
    broken.clear()
    if how == "the child first":
        await app.retry((await app.jobs(limit=1))[0].id)
        await app.flush()
    await (app.retry_buried() if how == "all at once" else app.retry(job_id))
    await app.flush()
    assert (await app.result(job_id, timeout=0), ran) == ("BAD", ["bad", "bad"])


async def test_a_retry_takes_a_step_afresh_if_its_failed_child_has_been_deleted(app):
    async def main(self):
        return [await self.run(Echo("a")), await self.run(Echo("bad"))]

    broken.add("bad")
    job_id = await flushed(app, main)
    await app.delete((await app.workflow(job_id)).steps[1].job_ids[0])
    broken.clear()
    await app.retry(job_id)
    await app.flush()
    assert await app.result(job_id, timeout=0) == ["A", "BAD"]
    assert ran == ["a", "bad", "bad"]


async def test_a_retry_waits_anew_for_a_signal_that_timed_out(app):
    async def main(self):
        return await self.wait_for_signal("go", timeout=10)

    job_id = await flushed(app, main)
    await advance(app, 11)
    await app.flush()
    await app.retry(job_id)
    await app.flush()
    await app.signal(job_id, "go", 1)
    await app.flush()
    assert await app.result(job_id, timeout=0) == 1


async def test_cancelling_cascades_to_every_depth_and_a_retry_undoes_it(app):
    async def inner(self):
        await self.run_all([app.dispatch("latch"), Echo.dispatch("later").delay(1000)])

    async def main(self):
        await self.run(scripted(inner))

    async def all_cancelled():
        return await counts(app) == {"cancelled": 4} and not latch.running

    latch = Latch(app)
    job_id = await app.dispatch(scripted(main))
    async with app.worker():
        await eventually(lambda: latch.running)
        await app.cancel(job_id)
        await eventually(all_cancelled)
        latch.open()
        await app.retry(job_id)
        await app.result(job_id)
    assert await counts(app) == {"completed": 4}


async def test_a_retry_waits_for_a_cancelled_child_that_has_not_stopped_yet(app, monkeypatch):
    may_stop = asyncio.Event()

    @app.handler("slow to stop")
    async def slow_to_stop(payload):
        ran.append(current_job().attempt)
        if not may_stop.is_set():
            try:
                await asyncio.Event().wait()
            finally:
                await may_stop.wait()

    async def main(self):
        await self.run(app.dispatch("slow to stop"))

    job_id = await app.dispatch(scripted(main))
    async with app.worker():
        await eventually(lambda: ran)
        await app.cancel(job_id)
        with monkeypatch.context() as patch, pytest.raises(InvalidState, match="has not stopped"):
            patch.setattr(actions, "_WAIT_FOR_STOP", 0)
            await app.retry(job_id)
        may_stop.set()
        await app.retry(job_id)
        await app.result(job_id)
    assert ran == [1, 2]


async def test_a_cancelled_child_raises_in_its_workflow(app):
    async def main(self):
        with pytest.raises(JobFailed, match="was cancelled"):
            await self.run(Echo.dispatch("a").delay(1000))

    job_id = await flushed(app, main)
    (child,) = await app.jobs(parent=job_id)
    assert f"waits for its child, job {child.id}" in await app.explain(job_id)
    await app.cancel(child.id)
    await app.flush()
    await reaches(app, job_id, "completed")


async def test_purging_leaves_an_unfinished_workflow_whole_and_nothing_of_a_finished_one(
    app, database
):
    async def main(self):
        words = await self.run_all([Echo("a"), Echo("b")])
        await self.wait_for_signal("go")
        return words

    job_id = await flushed(app, main)
    assert await app.purge(0) == 0
    await app.signal(job_id, "go")
    await app.signal(job_id, "unread")
    await app.flush()
    assert await app.result(job_id) == ["A", "B"]
    assert await app.purge(0) == 3
    for table in ("workflows", "steps", "signals", "progress"):
        assert await database.sql(f"select * from {{{table}}}") == []


async def test_what_a_child_dispatches_through_dispatch_sync_is_charged_too(app):
    @app.handler("indirect")
    async def indirect(payload):
        await app.dispatch_sync(Spawn())

    async def main(self):
        await self.run(app.dispatch("indirect"))

    await flushed(app, main, budget=3)
    (child,) = await app.jobs(handler="indirect")
    assert ran == ["spawned"] * 2
    assert len(await app.jobs(parent=child.id)) == 2
