import asyncio
from contextlib import suppress
from datetime import date

import pytest

from queuety_async import (
    InvalidJob,
    InvalidState,
    JobFailed,
    JobNotFound,
    Progress,
    Workflow,
    current_job,
)
from queuety_async.workflows import children, driver, replay
from tests.support.queues import advance, counts
from tests.workflows.scripts import Echo, NewYear, broken, flushed, outcome, ran, scripted


async def test_steps_give_typed_results_in_order_with_one_slot_and_one_attempt(app):
    async def inner(self):
        return await self.run(Echo("inner"))

    async def main(self):
        assert await self.run(NewYear.dispatch(2030).on_queue("dates")) == date(2030, 1, 1)
        assert await self.run_all([]) == []
        words = await self.run_all([Echo.dispatch("a"), Echo.dispatch("b").with_priority(3)])
        return [*words, await self.run(scripted(inner))]

    job_id = await app.dispatch(scripted(main)).with_meta(tenant="t")
    await app.flush(concurrency=1)
    job = await app.get(job_id)
    assert (job.result, job.attempts, job.errors) == (["A", "B", "INNER"], 1, [])
    assert ran == ["b", "a", "inner"]
    assert [child.meta for child in await app.jobs(parent=job_id)] == [{"tenant": "t"}] * 4
    assert await counts(app, "dates") == {"completed": 1}


async def test_run_all_waits_for_all_and_reports_progress(app):
    async def main(self):
        await self.run_all([Echo("bad"), Echo("b"), Echo.dispatch("late").delay(100)])

    broken.add("bad")
    job_id = await flushed(app, main)
    job = await app.get(job_id)
    assert (job.status, job.progress) == ("pending", Progress(2, 3, None))
    assert "waits for 1 of its 3 child jobs" in await app.explain(job_id)
    await advance(app, 101)
    await app.flush()
    with pytest.raises(JobFailed, match="ValueError: bad is broken"):
        await app.result(job_id)


async def test_a_fan_out_wakes_its_workflow_once_and_can_return_its_failures(app):
    passes = []

    async def main(self):
        passes.append(1)
        results = await self.run_all([Echo(str(n)) for n in range(300)], return_exceptions=True)
        return [n for n, result in enumerate(results) if isinstance(result, JobFailed)]

    broken.update(("7", "250"))
    assert await outcome(app, main) == [7, 250]
    assert len(passes) == 2


async def test_except_compensates_and_finally_runs_its_step_once_at_the_true_end(app):
    async def main(self):
        try:
            with suppress(Exception):
                await self.run(Echo("book"))
            await self.run(Echo("charge"))
        except JobFailed:
            return await self.run(Echo("refund"))
        finally:
            await self.run(Echo("tidy"))

    broken.add("charge")
    assert await outcome(app, main) == "REFUND"
    assert ran == ["book", "charge", "refund", "tidy"]


async def test_not_even_a_bare_except_makes_a_suspension_a_result(app):
    async def main(self):
        try:
            return await self.run(Echo("a"))
        except BaseException:
            return "swallowed"

    assert await outcome(app, main) == "A"


async def test_an_error_of_the_workflows_own_uses_an_attempt_and_repeats_no_step(app):
    async def main(self):
        await self.run(Echo("a"))
        if current_job().attempt == 1:
            raise ConnectionError
        await self.run(Echo("b"))

    job_id = await flushed(app, main)
    assert "is due later" in await app.explain(job_id)
    await advance(app, 61)
    await app.flush()
    assert (ran, (await app.get(job_id)).attempts) == (["a", "b"], 2)


async def test_sleep_holds_no_worker_and_is_never_cut_short(app):
    async def main(self):
        await self.sleep(3600)
        await self.run(Echo("awake"))

    job_id = await flushed(app, main)
    assert "sleeps until" in await app.explain(job_id)
    await advance(app, 3000)
    assert await app.flush() == 0
    await advance(app, 601)
    await app.flush()
    assert ran == ["awake"]


async def test_signals_are_read_in_order_whether_they_come_early_or_late(app):
    async def main(self):
        return [await self.wait_for_signal("vote") for _ in range(3)]

    job_id = await app.dispatch(scripted(main))
    for name, payload in (("vote", {"ok": True}), ("other", 0), ("vote", None)):
        await app.signal(job_id, name, payload)
    await app.flush()
    assert "waits for the signal 'vote'" in await app.explain(job_id)
    record = await app.workflow(job_id)
    assert [step.status for step in record.steps] == ["completed", "completed", "waiting"]
    assert record.unread_signals == ["other"]
    await app.signal(job_id, "vote", 3)
    await app.flush()
    assert await app.result(job_id) == [{"ok": True}, None, 3]
    with pytest.raises(InvalidState, match="completed, so it cannot be signalled"):
        await app.signal(job_id, "vote")
    with pytest.raises(InvalidState, match="not a workflow"):
        await app.signal(await app.dispatch(Echo("a")), "vote")


async def test_a_wait_times_out_on_every_replay_and_a_late_signal_is_kept(app):
    async def main(self):
        with pytest.raises(TimeoutError):
            await self.wait_for_signal("review", timeout=100)
        await self.run(Echo("remind"))
        return await self.wait_for_signal("review", timeout=100)

    job_id = await flushed(app, main)
    await advance(app, 101)
    await app.signal(job_id, "review", "late")
    await app.flush()
    assert await app.result(job_id, timeout=0) == "late"
    assert (await app.workflow(job_id)).steps[0].status == "timed out"


async def test_gather_is_refused_with_a_pointer_to_run_all(app):
    async def main(self):
        await asyncio.gather(self.run(Echo("a")), self.run(Echo("b")))

    with pytest.raises(JobFailed, match="run_all"):
        await outcome(app, main)
    assert ran == []


async def test_a_plain_dispatch_is_refused(app):
    async def main(self):
        with pytest.raises(InvalidState, match=r"self\.run\(job\)"):
            await Echo.dispatch("a")
        with pytest.raises(InvalidState, match=r"self\.run\(job\)"):
            await app.batch([Echo("a")])

    await outcome(app, main)
    assert await counts(app) == {"completed": 1}


async def test_an_invalid_step_buries_the_workflow_even_if_it_would_catch_that(app):
    async def main(self):
        with suppress(InvalidJob):
            await self.run(Echo.dispatch("a").unique())
        await self.run(Echo("b"))

    with pytest.raises(JobFailed, match="step 1 was refused: a step cannot be unique"):
        await outcome(app, main)


async def test_a_step_after_an_unknown_job_raises_on_every_replay(app):
    async def main(self):
        with pytest.raises(JobNotFound, match="no job 999"):
            await self.run(Echo.dispatch("a").after(999))
        return await self.run(Echo("b"))

    assert await outcome(app, main) == "B"


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (
            lambda self: self.run(Echo("z")),
            "step 2: it was run .*Echo, .*word was 'b' and is now 'z'",
        ),
        (lambda self: self.run(NewYear(1)), "step 2: it was run .*Echo, and is now run .*NewYear"),
        (lambda self: self.sleep(1), "step 2: it was run .*Echo, and is now sleep"),
    ],
)
async def test_a_replay_that_diverges_is_buried_and_runs_on_after_a_rollback(app, changed, message):
    second_step = [lambda self: self.run(Echo.dispatch("b").delay(10))]

    async def main(self):
        await self.run(Echo("a"))
        await second_step[-1](self)

    job_id = await flushed(app, main)
    second_step.append(changed)
    await advance(app, 11)
    await app.flush()
    with pytest.raises(JobFailed, match=message):
        await app.result(job_id)
    second_step.pop()
    await app.retry(job_id)
    await app.flush()
    assert (await app.result(job_id), ran) == (None, ["a", "b"])


async def test_runaway_loops_and_recursion_are_stopped(app, monkeypatch):
    async def loop(self):
        while True:
            await self.sleep(0)

    async def recursion(self):
        await self.run(scripted(recursion))

    monkeypatch.setattr(replay, "MAX_STEPS", 12)
    monkeypatch.setattr(children, "MAX_NESTING", 3)
    with pytest.raises(JobFailed, match="at most 12 steps"):
        await outcome(app, loop)
    with pytest.raises(JobFailed, match="nested at most 3 deep"):
        await outcome(app, recursion)


@pytest.mark.parametrize("workers", [1, 2])
async def test_a_long_workflow_is_not_replayed_at_each_step(app, monkeypatch, workers):
    passes = []

    async def main(self):
        passes.append(1)
        try:
            words = []
            for n in range(15):
                words.append(await self.run(Echo(f"w{n}")))
                await self.sleep(0)
            return words
        finally:
            await self.run(Echo("tidy"))

    monkeypatch.setattr(driver, "_KEEP_SECONDS", 600)
    job_id = await app.dispatch(scripted(main))
    async with app.worker(), app.worker("default" if workers == 2 else "elsewhere"):
        assert await app.result(job_id) == [f"W{n}" for n in range(15)]
    assert ran == [*(f"w{n}" for n in range(15)), "tidy"]
    assert len(passes) <= 8 + workers


async def test_a_kept_pass_is_not_resumed_after_a_retry_has_rewound_its_workflow(app, monkeypatch):
    async def main(self):
        try:
            return [await self.run(Echo(f"w{n}")) for n in range(12)]
        finally:
            await self.run(Echo("tidy"))

    monkeypatch.setattr(driver, "_KEEP_SECONDS", 600)
    broken.add("w10")
    job_id = await app.dispatch(scripted(main))
    async with app.worker(), app.worker():
        with pytest.raises(JobFailed):
            await app.result(job_id)
        broken.clear()
        await app.retry(job_id, from_step=11)
        assert await app.result(job_id) == [f"W{n}" for n in range(12)]
    assert ran[10:] == ["w10", "tidy", "w10", "w11", "tidy"]


def test_a_workflows_handle_must_be_async():
    with pytest.raises(InvalidJob, match="async def"):

        class Blocking(Workflow):
            def handle(self):
                pass
