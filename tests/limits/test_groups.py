import asyncio
from dataclasses import dataclass

import pytest

from queuety_async import InvalidJob, Job, Priority
from tests.support.latches import Latch, explained, fail, noop
from tests.support.queues import advance, counts, eventually, reaches

HELD = "is held by"


@dataclass
class SyncTenant(Job):
    tenant: str
    concurrency_limit = 1

    @property
    def concurrency_group(self):
        return f"tenant:{self.tenant}"

    async def handle(self):
        await asyncio.Event().wait()


async def test_a_held_job_stays_pending_with_no_attempt_and_no_slot(app):
    latch = Latch(app, concurrency_group="g", concurrency_limit=2)
    app.register("free", noop)
    first, second = [await app.dispatch("latch") for _ in range(2)]
    async with app.worker(concurrency=3):
        await latch.runs(first, second)
        third, fourth = [await app.dispatch("latch") for _ in range(2)]
        await app.result(await app.dispatch("free"))
        why = await explained(app, third, HELD)
        assert why == f"Job {third} is held by the concurrency limit of group 'g' (2 of 2 in use)."
        job = await app.get(third)
        assert (job.status, job.attempts) == ("pending", 0)
        await explained(app, fourth, HELD)
        (limit,) = await app.limits()
        assert (limit.used, limit.capacity, limit.held_jobs) == (2, 2, 2)

        urgent = await app.dispatch("latch").with_priority(Priority.URGENT)
        await explained(app, urgent, HELD)
        latch.release(first)
        await latch.runs(second, urgent)
        latch.open()
        await app.result(fourth)
    assert await app.limits() == []


async def test_a_property_gives_each_tenant_its_own_group(database):
    async with database.app(shutdown_grace=0) as app, app.worker():
        a1, a2, b1 = await app.batch([SyncTenant("a"), SyncTenant("a"), SyncTenant("b")])
        await reaches(app, a1, "processing")
        await reaches(app, b1, "processing")
        await explained(app, a2, "group 'tenant:a'")
        await app.cancel(a1)
        await reaches(app, a2, "processing")


async def test_handlers_share_a_group_and_a_dispatch_call_can_set_it(app):
    one = Latch(app, "one", concurrency_group="g", concurrency_limit=1)
    app.register("other", noop)
    first = await app.dispatch("one")
    async with app.worker():
        await one.runs(first)
        second = await app.dispatch("other").concurrency_group("g", 1)
        third = await app.chain([app.dispatch("other").concurrency_group("g", 1)]).dispatch()
        await explained(app, second, HELD)
        await explained(app, third, HELD)
        one.release(first)
        await app.result(third)


@pytest.mark.parametrize("style", ["handler", "class"])
async def test_a_limit_without_a_group_bounds_the_handlers_own_jobs(app, style):
    class Alone(Job):
        concurrency_limit = 1

        async def handle(self):
            await latch._run({})

    latch = Latch(app, concurrency_limit=1)
    async with app.worker():
        first, second = await app.batch([Alone() if style == "class" else {"handler": "latch"}] * 2)
        await explained(app, second, HELD)
        await latch.runs(first)
        latch.open()


async def test_a_slot_returns_however_its_job_ends(app):
    group = {"concurrency_group": "g", "concurrency_limit": 1}
    app.register("buried", fail, max_attempts=1, **group)
    app.register("retried", fail, **group)
    Latch(app, "timed out", timeout=0.01, **group)
    app.register("fine", noop, **group)
    await app.batch([{"handler": name} for name in ("buried", "retried", "timed out", "fine")])
    assert await app.flush() == 4
    assert await app.limits() == []


async def test_stacked_limits_are_taken_all_or_none(database):
    async with database.app(queue_cost_budgets={"small": 1}) as app:
        latch = Latch(app)
        blocker = await app.dispatch("latch").on_queue("small")
        async with app.worker("*"):
            await latch.runs(blocker)
            both = await app.dispatch("latch").on_queue("small").concurrency_group("g", 1)
            await explained(app, both, "cost budget of queue 'small'")
            group_only = await app.dispatch("latch").concurrency_group("g", 1)
            await latch.runs(blocker, group_only)
            latch.release(blocker)
            await explained(app, both, "group 'g'")
            latch.open()
            await app.result(both)


@pytest.mark.parametrize("scope", ["queue", "group"])
async def test_a_heavy_job_is_not_starved_by_the_light_ones_behind_it(database, scope):
    async with database.app(**{f"{scope}_cost_budgets": {"default": 4}}) as app:
        latch = Latch(app, concurrency_group="default")
        early = [await app.dispatch("latch").cost_units(2) for _ in range(2)]
        async with app.worker():
            await latch.runs(*early)
            heavy = await app.dispatch("latch").cost_units(4)
            await explained(app, heavy, HELD)
            latch.release(early[0])
            await app.result(early[0])
            light = [await app.dispatch("latch") for _ in range(4)]
            await explained(app, light[-1], f"cost budget of {scope} 'default' (2 of 4 in use)")
            latch.release(early[1])
            await latch.runs(heavy)
            latch.release(heavy)
            await latch.runs(*light)
            latch.open()


async def test_a_worker_holds_no_more_than_its_cost_budget(app):
    latch = Latch(app)
    a, b = [await app.dispatch("latch").cost_units(n) for n in (2, 3)]
    async with app.worker(cost_budget=5):
        await latch.runs(a, b)
        c = await app.dispatch("latch").cost_units(4)
        latch.release(a)
        await app.result(a)
        assert latch.started == [a, b]
        latch.release(b)
        await latch.runs(c)
        latch.open()
        await explained(app, await app.dispatch("latch").cost_units(6), "a larger cost_budget")


async def test_a_job_that_can_never_fit_is_refused_or_else_buried(app, database):
    unaware = await app.dispatch("heavy").cost_units(9)
    async with database.app(queue_cost_budgets={"default": 8}) as aware:
        aware.register("heavy", noop)
        with pytest.raises(InvalidJob, match="cost_units 9 can never fit the cost budget of queue"):
            await aware.dispatch("heavy").cost_units(9)
        assert await aware.flush() == 0
    job = await app.get(unaware)
    assert (job.status, job.attempts) == ("buried", 0)
    assert "can never fit" in job.errors[0].message


async def test_a_limit_binds_the_jobs_of_a_producer_without_the_code(app, database):
    first = await app.dispatch("latch")
    async with database.app() as deployed:
        latch = Latch(deployed, concurrency_group="g", concurrency_limit=1)
        async with deployed.worker():
            await latch.runs(first)
            second = await app.dispatch("latch")
            await explained(app, second, HELD)
            latch.open()
            await app.result(second)


@pytest.mark.parametrize(
    "config", [{"concurrency_group": "g", "concurrency_limit": 4}, {}], ids=["raised", "removed"]
)
async def test_a_deploy_that_eases_a_limit_frees_the_jobs_that_it_held(app, database, config):
    old = Latch(app, concurrency_group="g", concurrency_limit=1)
    first, *rest = await app.batch([{"handler": "latch"}] * 4)
    async with app.worker(concurrency=1), database.app() as deployed:
        await old.runs(first)
        new = Latch(deployed, **config)
        async with deployed.worker():
            await new.runs(*rest)
            new.open()
        old.open()


async def test_a_paused_queue_keeps_no_room_in_a_group_that_it_shares(app):
    app.register("job", noop, concurrency_group="g", concurrency_limit=1)
    await app.pause("paused")
    await app.batch([{"handler": "job", "queue": "paused"}] * 3)
    await app.batch([{"handler": "job"}] * 3)
    assert await app.flush() == 3
    assert await counts(app, "paused") == {"pending": 3}
    await app.resume("paused")
    assert await app.flush() == 3


async def test_an_unserved_queue_keeps_its_room_in_a_shared_group_only_briefly(app):
    app.register("job", noop, concurrency_group="g", concurrency_limit=1)
    await app.batch([{"handler": "job", "queue": "unserved"}] * 3)
    await app.batch([{"handler": "job"}] * 3)
    await app.flush("default")
    await advance(app, 3)
    await app.flush("default")
    assert await counts(app, "default") == {"completed": 3}
    assert await app.flush() == 3


async def test_cancelling_the_next_in_line_lets_the_one_behind_it_go(app):
    app.register("job", noop, concurrency_group="g", concurrency_limit=1)
    first, second, _ = await app.batch([{"handler": "job"}] * 3)
    await app.cancel(first)
    await app.delete(second)
    assert await app.flush() == 1


async def test_a_free_job_is_claimed_without_wading_through_held_ones(app, database):
    latch = Latch(app, concurrency_group="g", concurrency_limit=1)
    app.register("rated", noop, rate_limit=(1, 3600))
    app.register("free", noop)
    await app.batch([{"handler": "latch"}] * 1000 + [{"handler": "rated"}] * 1000)
    async with app.worker(concurrency=2) as worker:
        await eventually(lambda: worker.attempts == 2)
        await app.result(await app.dispatch("free"))
        claimable = "select count(*) from {jobs} where stage = 'ready' and worker_id is null"
        assert await database.sql(claimable) == [(0,)]
        assert worker.attempts == 3
        worker.stop()
        latch.open()


@pytest.mark.parametrize(
    ("option", "arguments", "named"),
    [
        ("concurrency_group", ("g", 0), "limit of concurrency_group"),
        ("concurrency_group", ("",), "concurrency_group"),
        ("rate_limit", (0, 1), "max of rate_limit"),
        ("rate_limit", (1, 0), "window of rate_limit"),
        ("rate_limit", (1, float("nan")), "window of rate_limit"),
        ("cost_units", (1.5,), "cost_units"),
    ],
)
def test_a_nonsensical_limit_is_refused_by_name(sqlite_database, option, arguments, named):
    with pytest.raises(InvalidJob, match=named):
        getattr(sqlite_database.app().dispatch("job"), option)(*arguments)


async def test_a_limit_that_a_property_raises_frees_the_jobs_that_it_held(app):
    plan, running = {"limit": 2}, set()

    @dataclass
    class Export(Job):
        number: int
        concurrency_group = "exports"

        @property
        def concurrency_limit(self):
            return plan["limit"]

        async def handle(self):
            running.add(self.number)
            await done.wait()

    done = asyncio.Event()
    async with app.worker():
        ids = await app.batch([Export(number) for number in range(10)])
        await explained(app, ids[-1], HELD)
        await eventually(lambda: len(running) == 2)
        plan["limit"] = 1000
        await Export.dispatch(10)
        await eventually(lambda: len(running) == 11)
        done.set()
