"""Graceful cancels."""

import asyncio
from contextlib import suppress

import pytest

from queuety_async import InvalidState, JobFailed, Signal, Sleep, WorkflowCancelled, current_job
from queuety_async.transitions import cancelling
from tests.support.latches import Latch, explained
from tests.support.queues import advance, counts, eventually, reaches
from tests.workflows.scripts import Echo, broken, flushed, ran, say, scripted, statuses, unserved

WAITS = {
    "run": lambda flow: flow.run(unserved("a")),
    "run_all": lambda flow: flow.run_all(map(unserved, "ab"), return_exceptions=True),
    "sleep": lambda flow: flow.sleep(600),
    "signal": lambda flow: flow.wait_for_signal("go", timeout=600),
    "race": lambda flow: flow.race(a=unserved("a"), go=Signal("go"), late=Sleep(600)),
    "timers": lambda flow: flow.race(go=Signal("go"), late=Sleep(600)),
}


def booking(wait):
    async def script(flow):
        await flow.step(say, "reserve")
        try:
            await wait(flow)
        except WorkflowCancelled:
            await flow.run(Echo("release"))
            raise
        finally:
            await flow.step(say, "notify")

    return script


@pytest.mark.parametrize("wait", WAITS)
async def test_the_step_that_waits_raises_and_the_workflow_compensates(app, wait):
    job_id = await flushed(app, booking(WAITS[wait]))
    dependant = await Echo.dispatch("later").after(job_id)
    await app.cancel(job_id, graceful=True)
    await app.cancel(job_id, graceful=True)
    await app.flush()
    assert ran == ["reserve", "release", "notify"]
    assert [(await app.get(id)).status for id in (job_id, dependant)] == ["cancelled"] * 2
    assert await statuses(app, job_id) == ["completed", "cancelled", "completed", "completed"]
    assert "pending" not in await counts(app)


async def test_a_running_step_is_interrupted(app):
    async def forever():
        ran.append("began")
        await asyncio.Event().wait()

    async with app.worker():
        job_id = await app.dispatch(scripted(booking(lambda flow: flow.step(forever))))
        await eventually(lambda: "began" in ran)
        await app.cancel(job_id, graceful=True)
        await reaches(app, job_id, "cancelled")
    assert ran == ["reserve", "began", "release", "notify"]


@pytest.mark.parametrize("then", ["step", "run", "return"])
async def test_a_cancel_that_comes_between_steps_is_not_missed(app, then):
    async def script(flow):
        await flow.step(say, "a")
        if (await app.workflow(job_id)).cancelled_at_step is None:
            await app.cancel(job_id, graceful=True)
        if then != "return":
            await (flow.step(len, "") if then == "step" else flow.run(Echo("never")))
            ran.append("went on")

    job_id = await app.dispatch(scripted(script))
    await app.flush()
    assert await counts(app) == {"cancelled": 1} and ran == ["a"]


async def test_a_step_in_its_backoff_is_not_tried_again(app):
    broken.add("a")
    job_id = await app.dispatch(scripted(booking(lambda flow: flow.step(say, "a"))))
    await app.flush()
    await app.cancel(job_id, graceful=True)
    await app.flush()
    assert ran == ["reserve", "a", "release", "notify"]


async def test_children_stop_and_compensate_before_their_parent(app):
    async def inner(flow):
        try:
            await flow.run(app.dispatch("latch"))
        finally:
            await flow.step(say, f"inner, beside {len(latch.running)}")

    latch = Latch(app)
    async with app.worker():
        job_id = await app.dispatch(scripted(booking(lambda flow: flow.run(scripted(inner)))))
        await eventually(lambda: latch.running)
        await app.cancel(job_id, graceful=True)
        await reaches(app, job_id, "cancelled")
    assert ran == ["reserve", "inner, beside 0", "release", "notify"]


async def test_many_nested_workflows_are_cancelled_in_batches(app, monkeypatch):
    async def inner(flow):
        try:
            await flow.sleep(600)
        finally:
            await flow.step(say, "inner")

    monkeypatch.setattr(cancelling, "_WORKFLOWS_AT_ONCE", 3)
    job_id = await flushed(app, booking(lambda flow: flow.run_all([scripted(inner)] * 10)))
    await app.cancel(job_id, graceful=True)
    await explained(app, job_id, "is being cancelled, and waits for 10")
    await app.flush()
    assert ran.count("inner") == 10 and await counts(app) == {"cancelled": 11, "completed": 1}


async def test_a_plain_cancel_ends_the_compensation(app):
    async def script(flow):
        try:
            await flow.sleep(600)
        finally:
            await flow.run(unserved("undo"))

    await app.cancel(job_id := await flushed(app, script), graceful=True)
    await app.flush()
    assert await counts(app) == {"pending": 2}
    await app.cancel(job_id)
    assert await counts(app) == {"cancelled": 2}


async def test_a_failed_compensation_is_buried_and_can_be_resumed(app):
    broken.add("release")
    await app.cancel(job_id := await flushed(app, booking(WAITS["sleep"])), graceful=True)
    await app.flush()
    assert (await app.get(job_id)).status == "buried"
    broken.clear()
    await app.retry(job_id, from_step=3)
    await app.flush()
    assert (await app.get(job_id)).status == "cancelled" and ran.count("release") == 2


@pytest.mark.parametrize("wait", ["sleep", "run", "race"])
async def test_a_retry_undoes_the_cancel_unless_steps_have_answered_it(app, wait):
    async def plain(flow):
        await WAITS[wait](flow)

    bare, compensated = await flushed(app, plain), await flushed(app, booking(WAITS[wait]))
    for job_id in (bare, compensated):
        await app.cancel(job_id, graceful=True)
    await app.flush()
    with pytest.raises(InvalidState, match="in answer to its cancellation at step 2"):
        await app.retry(compensated)
    await app.retry(compensated, from_step=1)
    await app.retry(bare)
    await app.flush()
    await advance(app, 2e5)
    await app.flush()
    assert [(await app.get(id)).status for id in (bare, compensated)] == ["completed"] * 2


async def test_what_has_not_begun_is_simply_cancelled_and_a_plain_job_is_refused(app):
    await app.cancel(await app.dispatch(scripted(booking(WAITS["sleep"]))), graceful=True)
    with pytest.raises(InvalidState, match="not a workflow"):
        await app.cancel(await unserved("a"), graceful=True)
    assert await counts(app) == {"cancelled": 1, "pending": 1}


async def test_jobs_that_a_step_dispatched_outlive_a_cancel(app):
    async def send() -> int:
        return await unserved("sent").ordered("k")

    async def script(flow):
        await flow.step(send)
        await flow.run(unserved("child"))

    await app.cancel(await flushed(app, script))
    assert await counts(app) == {"cancelled": 2, "pending": 1}


async def test_a_workflow_that_is_kept_in_memory_hears_of_its_cancel(app):
    async def script(flow):
        try:
            for n in range(20):
                await flow.run(app.dispatch("count", {"n": n}))
                ran.append(n)
        except WorkflowCancelled:
            await flow.step(say, "undo")

    @app.handler("count")
    async def count(payload):
        if payload["n"] == 12:
            async with current_job().transaction():
                pass  # so it completes, though it is being cancelled
            await app.cancel(job_id, graceful=True)

    job_id = await app.dispatch(scripted(script))
    await app.flush()
    assert ran[-1] == "undo" and 12 not in ran and (await app.get(job_id)).status == "cancelled"


async def test_a_workflow_that_has_not_woken_is_cancelled_at_its_wait(app):
    job_id = await flushed(app, booking(WAITS["signal"]))
    await app.signal(job_id, "go")
    await app.cancel(job_id, graceful=True)
    assert "is being cancelled" in await app.explain(job_id)
    await app.flush()
    assert ran == ["reserve", "release", "notify"]


async def test_a_retry_from_past_the_cancel_stays_cancelled(app):
    async def script(flow):
        await flow.sleep(600)

    await app.cancel(job_id := await flushed(app, script), graceful=True)
    await app.flush()
    await app.retry(job_id, from_step=2)
    assert await app.flush() == 1 and await statuses(app, job_id) == ["cancelled"]
    assert await counts(app) == {"cancelled": 1}


async def test_a_retry_from_before_the_cancel_forgets_it(app):
    async def script(flow):
        try:
            await flow.run(Echo("a"))
        except JobFailed:
            with suppress(WorkflowCancelled):
                await flow.wait_for_signal("seen")
            raise
        await flow.run(Echo("b"))

    broken.add("a")
    await app.cancel(job_id := await flushed(app, script), graceful=True)
    await app.flush()
    broken.clear()
    await app.retry(job_id)
    await app.flush()
    assert await counts(app) == {"completed": 3}


async def test_a_compensation_has_all_the_tries(app):
    async def undo():
        ran.append(current_job().attempt)

    async def script(flow):
        try:
            await flow.step(say, "a")
        finally:
            await flow.step(undo)

    broken.add("a")
    await app.cancel(await flushed(app, script), graceful=True)
    await app.flush()
    assert ran == ["a", 1]


async def test_a_plain_cancel_and_a_retry_do_not_repeat_a_failure_that_was_handled(app):
    async def script(flow):
        with suppress(JobFailed):
            await flow.run(Echo("charge"))
        await flow.step(say, "release")

    broken.update(["charge", "release"])
    await app.cancel(job_id := await flushed(app, script))
    broken.clear()
    await app.retry(job_id)
    await app.flush()
    assert ran == ["charge", "release", "release"]
