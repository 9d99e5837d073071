"""Work waits only for work that it shares something with, and every transaction is bounded."""

import asyncio
import threading
import time
from dataclasses import dataclass

import pytest

from queuety_async import Job, Middleware, current_job
from queuety_async.errors import Contended
from queuety_async.middleware import WithoutOverlapping
from queuety_async.transitions import cancelling
from queuety_async.transitions.commit import commit_once
from queuety_async.worker import slots
from queuety_async.worker.fetcher import BATCH_BYTES
from tests.support.latches import Latch, explained, fail, noop
from tests.support.queues import PATIENCE, counts, eventually, reaches
from tests.workflows.scripts import Echo, flushed, scripted


async def test_a_transaction_goes_on_while_the_event_loop_is_blocked(app):
    ended = threading.Event()

    async def procedure(tx):
        for _ in range(5):
            await tx.now()
        ended.set()

    await app._runtime.database.write(lambda tx: tx.now())
    writing = asyncio.create_task(app._runtime.database.write(procedure))
    await asyncio.sleep(0)
    assert ended.wait(PATIENCE)
    await writing


@pytest.mark.parametrize("table", ["gates", "workflows"])
async def test_a_row_that_stays_locked_holds_up_only_the_jobs_that_need_it(
    postgres_database, table
):
    async def main(self):
        await self.wait_for_signal("go")
        await self.run(Echo("a"))

    async with postgres_database.app() as app, app.worker():
        app.register("fine", noop)
        app.register("failing", fail, max_attempts=1)
        workflow = await app.dispatch(scripted(main, budget=5))
        await explained(app, workflow, "signal")
        await postgres_database.sql("insert into {gates} (name, used) values ('group:stuck', 1)")
        locker = await postgres_database.connect()
        await locker.execute(f"begin; select from {postgres_database.table(table)} for update")
        try:
            await app.signal(workflow, "go")
            stuck, *others = await app.batch(
                app.dispatch(handler).concurrency_group(group, 9)
                for handler, group in [("fine", "stuck"), *[("fine", "a"), ("failing", "b")] * 20]
            )
            for job_id, status in zip(others, ["completed", "buried"] * 20, strict=True):
                await reaches(app, job_id, status)
            assert (await app.get(stuck if table == "gates" else workflow)).finished_at is None
        finally:
            await locker.close()
        await app.result(stuck)
        await app.result(workflow)


async def test_a_job_with_two_limits_that_later_jobs_keep_busy_gets_its_turn(app):
    latch = Latch(app)

    def later(group):
        return app.dispatch("latch").concurrency_group(group, 1)

    @dataclass
    class Both(Job):
        def middleware(self):
            return [WithoutOverlapping("a"), WithoutOverlapping("b")]

        async def handle(self): ...

    async with app.worker():
        a, b = await later("a"), await later("b")
        await latch.runs(a, b)
        both = await Both.dispatch()
        await explained(app, both, "group 'a'")
        next_a, next_b = await later("a"), await later("b")
        for job_id in (next_a, next_b):
            await explained(app, job_id, "is held")
        latch.release(a)
        await explained(app, both, "group 'b'")
        assert f"room kept for job {both}" in await app.explain(next_a)
        latch.release(b)
        await reaches(app, both, "completed")
        await latch.runs(next_a, next_b)
        latch.open()


async def test_a_middleware_list_with_no_limit_costs_no_admission_until_it_has_one(app):
    running, peak, started_by_claim = set(), [], []

    @dataclass
    class Varying(Job):
        limited: bool

        def middleware(self):
            return [WithoutOverlapping("one")] if self.limited else [Middleware()]

        async def handle(self):
            started_by_claim.append(bool(current_job().row.started))
            running.add(current_job().id)
            peak.append(len(running))
            await asyncio.sleep(0)
            running.remove(current_job().id)

    async with app.worker():
        for _ in range(3):
            await app.result(await Varying.dispatch(False))
        assert started_by_claim == [False, True, True]
        for job_id in await app.batch([Varying(True)] * 5):
            await app.result(job_id)
            assert (await app.get(job_id)).attempts == 1
    assert max(peak) == 1


async def test_a_worker_holds_a_bounded_number_of_bytes(app, monkeypatch):
    monkeypatch.setattr(slots, "MAX_HELD_BYTES", BATCH_BYTES)
    latch = Latch(app)
    payload = {"text": "x" * (BATCH_BYTES // 2)}
    *_, last = [await app.dispatch("latch", payload) for _ in range(5)]
    async with app.worker() as worker:
        # Each of two exchanges that are under way together may claim two.
        await eventually(lambda: latch.running and not worker._services.fetcher.under_way)
        await worker._services.fetcher.catch_up()
        assert (await app.get(last)).status == "pending"
        latch.open()
        await app.result(last)


async def test_a_large_fan_out_is_cancelled_in_batches(app, monkeypatch):
    async def main(self):
        await self.run_all([Echo.dispatch(str(n)).delay(600) for n in range(25)])

    monkeypatch.setattr(cancelling, "_CHILDREN_AT_ONCE", 4)
    await app.cancel(await flushed(app, main))
    assert await counts(app) == {"cancelled": 26}


async def test_held_jobs_are_counted_before_and_after_a_worker_folds_them_in(app):
    latch = Latch(app, concurrency_group="g", concurrency_limit=2)
    ids = await app.batch([{"handler": "latch"}] * 10)

    async def shows(*expected):
        return [(one.used, one.capacity, one.held_jobs) for one in await app.limits()] == [expected]

    assert await shows(0, 2, 8)
    await app.cancel(ids[-1])
    async with app.worker() as worker:
        await latch.runs(*ids[:2])
        await worker._services.maintainer.catch_up()
        await eventually(lambda: shows(2, 2, 7))
        latch.open()
        await app.result(ids[-2])
    assert await app.limits() == []


async def test_a_lock_that_is_out_of_order_is_not_waited_for(postgres_database):
    async def load_in_two_goes(unit):
        await unit.load([first])
        await unit.load([second])

    async with postgres_database.app() as app:
        first, second = await app.batch([{"handler": "job"}] * 2)
        locker = await postgres_database.connect()
        jobs = postgres_database.table("jobs")
        await locker.execute(f"begin; select from {jobs} where id = {second} for update")
        try:
            with pytest.raises(Contended, match="could not obtain lock"):
                await commit_once(app._runtime.database, load_in_two_goes)
        finally:
            await locker.close()


async def test_bookkeeping_goes_on_beside_handlers_that_block(app):
    async def block(payload):
        time.sleep(0.06)
        await app.dispatch("block")  # so that there is always another

    app.register("block", block)
    app.register("noop", noop)
    app.register("fail", fail, max_attempts=1)
    app.schedule("noop", every=0.1, name="tick")
    await app.batch([{"handler": "block"}] * 2)
    failing, delayed = await app.batch([app.dispatch("fail"), app.dispatch("noop").delay(0.1)])

    async def has_ticked():
        return (await app.schedules())[0].last_run

    async with app.worker():
        await reaches(app, failing, "buried")
        await reaches(app, delayed, "completed")
        await eventually(has_ticked)
