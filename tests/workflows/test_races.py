import asyncio

import pytest

from queuety_async import BudgetExceeded, InvalidState, JobFailed, Signal, Sleep, current_job
from tests.support.latches import Latch
from tests.support.queues import advance, counts, eventually, reaches
from tests.workflows.scripts import (
    Echo,
    NewYear,
    broken,
    flushed,
    outcome,
    ran,
    scripted,
    statuses,
    unserved,
)


async def contest(flow):
    first = await flow.race(draft=unserved("a"), stop=Signal("stop"), late=Sleep(600))
    await flow.sleep(1)  # so that the race is replayed
    return list(first)


async def finished(app, job_id):
    for _ in range(2):
        await app.flush()
        await advance(app, 2)
    return await app.result(job_id, timeout=0)


async def test_a_child_wins_and_a_late_signal_stays_unread(app):
    job_id = await flushed(app, contest)
    assert "the first of draft (job 2), stop (the signal 'stop'), late (" in await app.explain(
        job_id
    )
    await app.run_now(job_id + 1)
    await app.flush()
    await app.signal(job_id, "stop")
    await advance(app, 2)
    assert await finished(app, job_id) == ["draft", "A"]
    workflow = await app.workflow(job_id)
    assert workflow.unread_signals == ["stop"] and workflow.steps[0].winner == "draft"


async def test_a_signal_wins_and_the_child_is_cancelled(app):
    job_id = await flushed(app, contest)
    assert (await app.workflow(job_id)).steps[0].signals == ["stop"]
    with pytest.raises(InvalidState, match="waits for the signal"):
        await app.run_now(job_id)
    await app.signal(job_id, "stop", {"why": "bored"}, step=1)
    assert await finished(app, job_id) == ["stop", {"why": "bored"}]
    assert "lost a race" in (await app.get(job_id + 1)).note


async def test_an_early_signal_wins_before_any_child_is_dispatched(app):
    job_id = await app.dispatch(scripted(contest))
    await app.signal(job_id, "stop", 7)
    assert await finished(app, job_id) == ["stop", 7] and await counts(app) == {"completed": 1}


async def test_a_sleep_that_is_over_wins_though_no_worker_has_noticed(app):
    job_id = await flushed(app, contest)
    await advance(app, 601)
    await app.signal(job_id, "stop")
    await app.cancel(job_id + 1)
    assert await finished(app, job_id) == ["late", None]
    assert (await app.workflow(job_id)).unread_signals == ["stop"]


@pytest.mark.parametrize("held_by", ["a full limit", "an unserved queue", "its own work"])
async def test_any_child_loses_to_a_sleep(app, held_by):
    async def script(flow):
        child = app.dispatch("latch").concurrency_group("g", 1)
        child = child.on_queue("other") if held_by == "an unserved queue" else child
        return list(await flow.race(child=child, late=Sleep(600), later=Sleep(700)))

    latch = Latch(app)
    await app.set_limit("group:g", int(held_by != "a full limit"))
    async with app.worker("default"):
        job_id = await app.dispatch(scripted(script))
        await eventually(lambda: app.workflow(job_id))
        await latch.runs(*[job_id + 1] * (held_by == "its own work"))
        await advance(app, 701)
        assert await app.result(job_id) == ["late", None]
        await reaches(app, job_id + 1, "cancelled")


async def test_entries_that_end_together_have_one_winner_at_every_replay(app, database):
    seen = {}

    async def script(flow):
        entries = {word: Echo(word) for word in "abcd"}
        first = await flow.race(**entries, stop=Signal("stop"))
        seen.setdefault(current_job().id, set()).add(first)
        await flow.sleep(0)
        return first[0]

    async with app.worker(concurrency=7), database.app() as other, other.worker(concurrency=5):
        ids = await app.batch([scripted(script)] * 30)
        await asyncio.gather(*(app.signal(id, "stop") for id in ids[::3]), return_exceptions=True)
        winners = [await app.result(job_id) for job_id in ids]
    assert all(len(firsts) == 1 for firsts in seen.values())
    assert winners == [(await app.workflow(job_id)).steps[0].winner for job_id in ids]


async def test_a_child_that_fails_first_raises_and_a_retry_runs_the_race_again(app):
    async def script(flow):
        return list(await flow.race(a=Echo("a"), b=unserved("b")))

    broken.add("a")
    job_id = await flushed(app, script)
    with pytest.raises(JobFailed, match="a is broken"):
        await app.result(job_id)
    broken.clear()
    assert await app.retry_buried() == 1
    await app.flush()
    assert await app.result(job_id) == ["a", "A"] and ran == ["a", "a"]


async def test_a_cancel_reaches_the_entries_and_a_retry_starts_afresh(app):
    job_id = await flushed(app, contest)
    await app.cancel(job_id)
    assert await counts(app) == {"cancelled": 2} and await statuses(app, job_id) == ["cancelled"]
    await app.retry(job_id)
    await app.flush()
    await app.signal(job_id, "stop", step=1)
    assert await finished(app, job_id) == ["stop", None]


async def test_results_are_typed_and_budgets_hold(app):
    async def script(flow):
        with pytest.raises(BudgetExceeded):
            await flow.race(a=Echo.dispatch("a").cost_units(9), late=Sleep(5))
        assert await flow.race(never=unserved("b"), now=Sleep(0)) == ("now", None)
        return (await flow.race(day=NewYear(2027)))[1].year

    assert await outcome(app, script, budget=5) == 2027


async def test_run_now_ends_the_sleep_of_a_race(app):
    async def script(flow):
        return (await flow.race(a=unserved("a"), late=Sleep(600)))[0]

    await app.run_now(job_id := await flushed(app, script))
    assert await finished(app, job_id) == "late"


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({}, "1 to 100"),
        ({"a": 5}, "expected a Job"),
        ({"a": Signal("s"), "b": Signal("s")}, "same"),
    ],
)
async def test_bad_entries_are_refused(app, entries, cause):
    async def script(flow):
        await flow.race(**entries)

    assert cause in (await app.get(await flushed(app, script))).errors[0].message
