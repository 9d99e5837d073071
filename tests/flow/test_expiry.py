from dataclasses import dataclass

from queuety_async import Job, JobFailed, Workflow, current_job
from queuety_async.transitions import commit
from queuety_async.worker.stager import Stager
from tests.support.latches import Latch, fail
from tests.support.queues import advance, counts, reaches


async def test_a_job_expires_wherever_it_waits(app, ran, monkeypatch):
    def job(handler="note"):
        return app.dispatch(handler).expires(100)

    monkeypatch.setattr(commit, "_DUE_BATCH", 2)
    app.register("fail", fail, backoff=500)
    await app.pause("paused")
    blocker = await app.dispatch("note").ordered("k").delay(500)
    await app.dispatch("note", {"n": "first"}).rate_limit(1, 500)
    ids = await app.batch(
        [
            job().on_queue("paused"),
            job().rate_limit(1, 500),
            job().ordered("k"),
            job().after(blocker),
            job("unknown"),
            job("fail"),
        ]
    )
    await app.flush()
    assert "it expires at" in await app.explain(ids[0])
    await advance(app, 101)
    assert await app.flush() == 0
    for job_id in ids:
        record = await app.get(job_id)
        assert (record.status, record.note) == ("cancelled", "expired")
    assert [(limit.used, limit.held_jobs) for limit in await app.limits()] == [(1, 0)]
    assert ran == ["first"]


async def test_no_expired_job_starts_or_takes_from_a_limit_before_it_is_swept(
    app, ran, monkeypatch
):
    monkeypatch.setattr(Stager, "something_is_due", lambda self: None)
    await app.dispatch("note").expires(10)
    await app.dispatch("note").expires(10).rate_limit(1, 500)
    await advance(app, 11)
    await app.dispatch("note", {"n": "fresh"}).expires(10).rate_limit(1, 500)
    await app.flush()
    assert ran == ["fresh"] and await counts(app) == {"cancelled": 2, "completed": 1}


async def test_a_running_job_is_left_to_finish(app):
    latch = Latch(app, expires_after=100)
    async with app.worker():
        await latch.runs(job_id := await app.dispatch("latch"))
        waiting = await app.dispatch("latch").on_queue("elsewhere")
        await advance(app, 101)
        await reaches(app, waiting, "cancelled")
        latch.open()
        await app.result(job_id, timeout=30)


@dataclass
class Ping(Job):
    queue = "pings"
    expires_after = 100

    async def handle(self) -> float:
        return current_job().created_at.timestamp()


class Patient(Workflow):
    async def handle(self) -> str:
        try:
            await self.run(Ping())
        except JobFailed as failure:
            return f"{failure.status}: {failure.reason}"


async def test_an_expired_step_raises_in_its_workflow(app):
    job_id = await app.dispatch(Patient())
    await app.flush("default")
    await advance(app, 101)
    await app.flush("default")
    assert await app.result(job_id) == "cancelled: expired"


async def test_a_retry_by_hand_has_no_expiry_and_a_job_knows_when_it_was_dispatched(app):
    job_id = await Ping.dispatch()
    await advance(app, 101)
    await app.flush()
    await app.retry(job_id)
    await app.flush()
    assert await app.result(job_id) == (await app.get(job_id)).created_at.timestamp()
