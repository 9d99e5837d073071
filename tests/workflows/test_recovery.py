"""Retrying a workflow repeats nothing unless it is told to."""

from dataclasses import dataclass

import pytest

from queuety_async import InvalidState, Job, JobFailed
from tests.support.queues import advance, counts
from tests.workflows.scripts import Echo, broken, flushed, outcome, ran, scripted

values = {}


@dataclass
class Measure(Job[list[float]]):
    async def handle(self):
        ran.append("measure")
        return values["measured"]


async def statuses(app, job_id):
    return [(step.number, step.status) for step in (await app.workflow(job_id)).steps]


async def book(self):
    await self.run(Echo("reserve"))
    try:
        await self.run(Echo("charge"))
    except JobFailed:
        await self.run(Echo("release"))
        return "declined"
    return await self.run(Echo("ship"))


async def compensate(self):
    await self.run(Echo("reserve"))
    try:
        await self.run(Echo("charge"))
    except JobFailed:
        await self.run(Echo("release"))
        raise
    return await self.run(Echo("ship"))


@pytest.mark.parametrize("bad", [[float("nan")], [0.5] * 1000])
async def test_a_step_whose_result_cannot_be_stored_fails_and_runs_again_on_a_retry(database, bad):
    async def main(self):
        return await self.run(Measure())

    values["measured"] = bad
    async with database.app(max_payload_bytes=1000) as app:
        job_id = await flushed(app, main)
        assert await counts(app) == {"buried": 2}
        values["measured"] = [1.5]
        await app.retry(job_id)
        await app.flush()
        assert (await app.result(job_id), ran) == ([1.5], ["measure"] * 2)


async def test_a_fan_out_gives_only_results_and_failures_with_their_errors(app):
    async def main(self):
        jobs = [Echo("a"), Measure(), Echo("bad")]
        word, *failures = await self.run_all(jobs, return_exceptions=True)
        for failure in failures:
            assert failure.error == (await app.get(failure.job_id)).errors[-1]
        return [word, *(failure.error.type for failure in failures)]

    values["measured"] = [float("inf")]
    broken.add("bad")
    assert await outcome(app, main) == ["A", "InvalidJob", "ValueError"]


async def test_a_failure_carries_the_last_error_or_none(app):
    broken.add("bad")
    buried, cancelled = await app.batch([Echo("bad"), Echo.dispatch("later").delay(60)])
    await app.cancel(cancelled)
    await app.flush()
    for job_id, error in ((buried, (await app.get(buried)).errors[-1]), (cancelled, None)):
        with pytest.raises(JobFailed) as failure:
            await app.result(job_id)
        assert failure.value.error == error


async def test_retry_buried_leaves_a_child_whose_failure_was_dealt_with(app):
    broken.update(["charge", "plain"])
    await app.dispatch(Echo("plain"))
    assert await outcome(app, book) == "declined"
    broken.clear()
    count = await app.retry_buried()
    await app.flush()
    assert (count, count.skipped) == (1, 1)
    assert (ran.count("charge"), ran.count("plain")) == (1, 2)


async def test_retrying_such_a_child_by_id_says_what_will_not_follow(app, caplog):
    broken.add("charge")
    job_id = await flushed(app, book)
    (child,) = await app.jobs(status="buried")
    broken.clear()
    warning = await app.retry(child.id)
    assert f"its workflow, job {job_id}, is no longer waiting for it" in warning
    assert warning in caplog.text
    await app.flush()
    assert ran == ["reserve", "charge", "release", "charge"]


async def test_a_child_that_is_retried_before_its_fan_out_ends_counts(app):
    async def main(self):
        return await self.run_all([Echo("bad"), Echo.dispatch("slow").delay(60)])

    broken.add("bad")
    job_id = await flushed(app, main)
    broken.clear()
    assert await app.retry_buried() == 1
    await advance(app, 61)
    await app.flush()
    assert await app.result(job_id) == ["BAD", "SLOW"]


@pytest.mark.parametrize("nested", [False, True])
async def test_a_compensated_workflow_is_retried_only_from_a_named_step(app, nested):
    async def outer(self):
        return await self.run(scripted(compensate))

    broken.add("charge")
    job_id = await flushed(app, outer if nested else compensate)
    inner = (await app.jobs(handler=(await app.get(job_id)).handler))[0].id
    broken.clear()
    with pytest.raises(InvalidState, match=rf"step 3 .* job {inner} with from_step"):
        await app.retry(job_id)
    count = await app.retry_buried()
    assert (count, count.skipped, await app.flush()) == (0, 2 + nested, 0)

    await app.retry(inner, from_step=1)
    if nested:
        await app.retry(job_id)
    await app.flush()
    assert await app.result(job_id) == "SHIP"
    assert ran == ["reserve", "charge", "release", "reserve", "charge", "ship"]
    assert await statuses(app, inner) == [
        *((number, "superseded") for number in (1, 2, 3)),
        *((number, "completed") for number in (1, 2, 3)),
    ]
    assert (await app.retry_buried()).skipped == 1


async def test_a_completed_workflow_runs_again_from_a_step_and_keeps_the_earlier_ones(
    app, database
):
    job_id = await flushed(app, book)
    with pytest.raises(InvalidState, match="is completed"):
        await app.retry(job_id)
    with pytest.raises(InvalidState, match="1 to 4"):
        await app.retry(job_id, from_step=5)
    for first in (3, 2):
        await app.retry(job_id, from_step=first)
        await app.flush()
    assert ran == ["reserve", "charge", "ship", "ship", "charge", "ship"]
    assert [number for number, _ in await statuses(app, job_id)] == [1, 2, 3, 3, 2, 3]
    assert await app.purge(0) == 7
    assert await database.sql("select * from {superseded_steps}") == []


async def test_from_step_is_refused_for_a_job_without_steps(app):
    job_id = await app.dispatch(Echo("a"))
    await app.flush()
    with pytest.raises(InvalidState, match="has taken no step"):
        await app.retry(job_id, from_step=1)


async def test_an_error_that_earlier_code_dealt_with_discards_no_later_step(app):
    tolerant = [True]

    async def main(self):
        try:
            await self.run(Echo("bad"))
        except JobFailed:
            if not tolerant:
                raise
        await self.run(Echo("charge"))
        return await self.wait_for_signal("go")

    broken.add("bad")
    job_id = await flushed(app, main)
    tolerant.clear()
    await app.signal(job_id, "go", "yes")
    await app.flush()
    tolerant.append(True)
    await app.retry(job_id)
    await app.flush()
    assert (await app.result(job_id), ran) == ("yes", ["bad", "charge"])


@pytest.mark.parametrize("wait", ["sleep", "signal"])
async def test_a_second_retry_does_not_end_the_wait_that_the_first_led_to(app, wait):
    async def main(self):
        await self.run(Echo("bad"))
        await (self.sleep(600) if wait == "sleep" else self.wait_for_signal("go", timeout=600))

    broken.add("bad")
    job_id = await flushed(app, main)
    broken.clear()
    await app.retry(job_id)
    await app.flush()
    with pytest.raises(InvalidState, match="is pending"):
        await app.retry(job_id)
    assert await app.flush() == 0


async def test_run_now_ends_a_sleep_but_never_the_wait_for_a_signal(app):
    async def main(self):
        await self.sleep(600)
        await self.wait_for_signal("go", timeout=600)

    job_id = await flushed(app, main)
    await app.run_now(job_id)
    await app.flush()
    with pytest.raises(InvalidState, match="waits for the signal 'go'"):
        await app.run_now(job_id)
    assert await statuses(app, job_id) == [(1, "completed"), (2, "waiting")]


async def test_a_signal_for_one_step_cannot_answer_the_next(app):
    async def main(self):
        return [await self.wait_for_signal("ok", timeout=60) for _ in range(2)]

    job_id = await flushed(app, main)
    await app.signal(job_id, "ok", "first", step=1)
    for _ in ("before it wakes", "at its next question"):
        with pytest.raises(InvalidState, match="not waiting for the signal 'ok' at step 1"):
            await app.signal(job_id, "ok", "again", step=1)
        await app.flush()
    assert (await app.workflow(job_id)).unread_signals == []
    await app.signal(job_id, "ok", "second", step=2)
    await app.flush()
    assert await app.result(job_id) == ["first", "second"]


async def test_a_compensating_workflow_that_got_part_of_the_way_counts(app):
    async def undo(self):
        await self.run(Echo("release"))
        await self.run(Echo("mail"))

    async def main(self):
        try:
            await self.run(Echo("charge"))
        except JobFailed:
            await self.run_all([scripted(undo)], return_exceptions=True)
            raise

    broken.update(["charge", "mail"])
    job_id = await flushed(app, main)
    with pytest.raises(InvalidState, match="from_step"):
        await app.retry(job_id)
