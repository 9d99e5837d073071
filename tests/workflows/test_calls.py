"""`step()`: functions that the workflow's own worker calls and records."""

import asyncio
import threading
import time
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date
from functools import partial

import pytest

from queuety_async import (
    BudgetExceeded,
    Bury,
    InvalidState,
    JobFailed,
    Middleware,
    Snooze,
    Workflow,
    current_job,
)
from queuety_async.storage.records import Lease
from tests.support.queues import advance, counts, eventually, reaches
from tests.workflows.scripts import Echo, broken, flushed, outcome, ran, say, scripted, statuses


async def settled(app, job_id):
    """Flush, through every backoff."""
    for _ in range(12):
        await app.flush()
        await advance(app, 3600)
    return await app.get(job_id)


async def test_a_step_runs_once_and_gives_its_annotated_type(app):
    def new_year(year, *, day) -> date:
        ran.append(threading.current_thread() is threading.main_thread())
        return date(year, 1, day)

    async def script(flow):
        word, day = await flow.step(say, "a"), await flow.step(new_year, 2027, day=2)
        await flow.run(Echo("b"))
        return [
            word,
            day.isoformat(),
            await flow.step(partial(say, "c")),
            await flow.step(len, "xy"),
        ]

    job_id = await flushed(app, script)
    assert await app.result(job_id) == ["A", "2027-01-02", "C", 2]
    assert ran == ["a", False, "b", "c"] and await counts(app) == {"completed": 2}
    steps = (await app.workflow(job_id)).steps
    assert [(s.kind, s.name, s.status) for s in steps[:2]] == [
        ("step", "say", "completed"),
        ("step", "new_year", "completed"),
    ]


async def test_the_result_is_committed_before_the_next_line(app):
    async def script(flow):
        await flow.step(say, "a")
        return await statuses(app, current_job().id)

    assert await outcome(app, script) == ["completed"]


async def test_each_step_has_all_the_tries(app):
    async def flaky(name) -> int:
        ran.append(name)
        assert ran.count(name) == 3
        return current_job().attempt

    async def script(flow):
        return [await flow.step(flaky, name) for name in "abc"]

    assert (await settled(app, await app.dispatch(scripted(script)))).result == [3, 3, 3]
    assert ran == [*"aaabbbccc"]


async def test_a_failure_is_recorded_after_the_last_try_and_replayed(app):
    async def script(flow):
        try:
            await flow.step(say, "a")
        except JobFailed as failure:
            await flow.sleep(1)
            return [str(failure), failure.error.type, failure.error.attempt]

    broken.add("a")
    job = await settled(app, await app.dispatch(scripted(script)))
    assert job.result == ["step 1 (say) failed: ValueError: a is broken", "ValueError", 3]
    assert ran == [*"aaa"] and await statuses(app, job.id) == ["failed", "completed"]


async def test_a_retry_takes_the_failed_step_again_and_no_other(app):
    async def decline():
        if broken:
            raise Bury("declined")

    async def script(flow):
        return [await flow.step(say, "a"), await flow.step(decline)]

    broken.add("card")
    job_id = await flushed(app, script)
    with pytest.raises(JobFailed, match=r"step 2 \(decline\) failed: Bury: declined"):
        await app.result(job_id)
    broken.clear()
    await app.retry(job_id)
    await app.flush()
    assert await app.result(job_id) == ["A", None] and ran == ["a"]


@dataclass
class Hasty(Workflow):
    threaded: bool
    tries = 2
    timeout = 0.2

    async def handle(self):
        for _ in range(4):  # together they take longer than the timeout
            await self.step(asyncio.sleep, 0.06)
        try:
            await (self.step(time.sleep, 0.3) if self.threaded else self.step(asyncio.Event().wait))
        except JobFailed as failure:
            async with asyncio.TaskGroup() as group:
                group.create_task(asyncio.sleep(0))
            return [failure.error.type, failure.error.attempt, await self.step(say, "after")]


@pytest.mark.parametrize("threaded", [False, True])
async def test_each_step_has_the_whole_timeout(app, threaded):
    job = await settled(app, await Hasty.dispatch(threaded))
    assert job.result == ["JobTimeout", 2, "AFTER"]


async def test_a_step_can_snooze_without_using_a_try(app):
    async def poll() -> int:
        if current_job().snoozes < 5:
            raise Snooze(60)
        return current_job().attempt

    async def script(flow):
        return await flow.step(poll)

    assert (await settled(app, await app.dispatch(scripted(script)))).result == 1


async def test_a_result_that_cannot_be_stored_fails_the_step_at_once(app):
    async def untyped():
        ran.append("once")
        return date(2027, 1, 1)

    async def script(flow):
        await flow.step(untyped)

    with pytest.raises(JobFailed, match="would not arrive"):
        await outcome(app, script)
    assert ran == ["once"]


async def nested(flow):
    async def inner():
        await flow.step(say, "a")

    await flow.step(inner)


async def called(flow):
    await flow.step(say("a"))


async def gathered(flow):
    await asyncio.gather(flow.step(say, "a"), flow.step(say, "b"))


async def timed(flow):
    async with asyncio.timeout(5):
        await flow.step(say, "a")


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        (nested, "cannot take steps"),
        (called, "takes a function and its arguments"),
        (gathered, "one step at a time"),
        (timed, "inside a timeout"),
    ],
)
async def test_a_misuse_buries_the_workflow_and_says_why(app, script, advice):
    with pytest.raises(JobFailed, match=advice):
        await outcome(app, script)
    assert not ran


async def test_a_step_dispatches_and_charges_within_the_budget(app):
    async def spend(units):
        await current_job().charge(units + 1)
        await current_job().charge(units)

    async def send() -> bool:
        with pytest.raises(InvalidState, match="transaction"):
            async with current_job().transaction():
                pass
        await Echo.dispatch("sent").cost_units(4)
        with pytest.raises(BudgetExceeded):
            await Echo.dispatch("refused").cost_units(7)
        return True

    async def script(flow):
        return [await flow.step(send), await flow.step(spend, 2), await flow.step(spend, 3)]

    job_id = await flushed(app, script, budget=10)
    assert await app.result(job_id) == [True, None, None] and ran == ["sent"]
    assert (await app.workflow(job_id)).cost_units_used == 9


@pytest.mark.slow
async def test_a_worker_that_has_lost_its_lease_records_nothing(app):
    async def stale() -> str:
        if not ran:
            ran.append("first")
            await app._runtime.database.write(lambda tx: tx.take(Lease))
            await app.recover()
            return "stale"
        return "fresh"

    async def script(flow):
        ran.append(await flow.step(stale))

    async with app.worker():
        await app.result(await app.dispatch(scripted(script)))
    assert ran == ["first", "fresh"]


async def test_a_worker_that_stops_leaves_between_two_steps(app):
    async def stop():
        worker.stop()
        await eventually(lambda: not worker._services.fetcher.claiming)

    async def script(flow):
        await flow.step(stop)
        return await flow.step(say, "a")

    async with app.worker() as worker:
        job_id = await app.dispatch(scripted(script))
        await worker.wait()
    job = await reaches(app, job_id, "pending")
    assert job.attempts == 0 and not ran and await statuses(app, job_id) == ["completed"]
    await app.flush()
    assert await app.result(job_id) == "A"


async def test_steps_of_many_workflows_share_commits(app, monkeypatch):
    async def script(flow):
        return [await flow.step(say, word) for word in "abcde"]

    storage, batches = app._runtime.database.storage, []
    checkpoint = storage.checkpoint
    monkeypatch.setattr(storage, "checkpoint", lambda s: batches.append(len(s)) or checkpoint(s))
    await app.batch([scripted(script)] * 100)
    await app.flush()
    assert await counts(app) == {"completed": 100} and sum(batches) == 500 and len(batches) < 100


async def test_a_step_that_spends_past_the_budget_ends_the_loop(app):
    async def spend():
        await current_job().charge(10)

    async def script(flow):
        try:
            for _ in range(10):
                await flow.step(spend)
        except BudgetExceeded as error:
            return [str(error), await flow.step(say, "a")]

    assert await outcome(app, script, 25) == ["workflow 1 has used 30 of its 25 cost units", "A"]


async def test_two_workers_that_share_a_long_workflow_repeat_nothing(app, database):
    async def script(flow):
        for n in range(40):
            await flow.run(Echo(f"child {n}"))
            await flow.step(say, f"step {n}")

    async with app.worker(), database.app() as other, other.worker():
        await app.result(await app.dispatch(scripted(script)))
    assert len(ran) == len({*ran}) == 80


async def test_a_long_workflow_sees_what_the_middleware_of_each_waking_sets(database):
    waking = ContextVar("waking")

    class Scope(Middleware):
        async def handle(self, job, call_next):
            waking.set(job)
            await call_next(job)

    async def script(flow):
        for _ in range(12):
            await flow.run(Echo("a"))
            assert waking.get() is current_job()

    async with database.app(middleware=[Scope()]) as app:
        await outcome(app, script)
