"""Units, `charge`, and throttles with keys."""

from dataclasses import dataclass

import pytest

from queuety_async import BudgetExceeded, Job, Workflow, current_job
from queuety_async.limits.demands import rate
from queuety_async.middleware import RateLimited, ThrottlesExceptions
from queuety_async.storage.records import Spend
from queuety_async.transitions.spending import Usage, record_usage
from tests.support.latches import Latch, explained, noop
from tests.support.queues import advance, counts


async def used(app):
    return {limit.name: limit.used for limit in await app.limits()}


@dataclass
class Ask(Job):
    estimate: int
    charges: list[int]
    fails: bool = False
    tries = 1

    def middleware(self):
        return [
            RateLimited(n, window, "tokens", self.estimate)
            for n, window in [(1000, 60), (9000, 30 * 86400)]
        ]

    async def handle(self):
        for units in self.charges:
            await current_job().charge(units, key="tokens")
        assert not self.fails


async def test_a_start_takes_its_units(app):
    app.register("call", noop, rate_limit=(1000, 60, "tokens", 400))
    await app.batch([{"handler": "call"}] * 3)
    assert await app.flush() == 2
    await advance(app, 61)
    await app.dispatch("call").rate_limit(1000, 60, "tokens", units=600)
    assert await app.flush() == 2


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("charges", [[900], [10], [0], [900, 200], [10, 5000]])
async def test_a_charge_replaces_the_estimate_at_every_rate_of_its_key(app, charges, fails):
    await app.batch([Ask(100, charges, fails), Ask(50, [])])
    await app.flush()
    await app.dispatch(Ask(0, []))
    total = charges[-1] + 50
    assert await used(app) == {"rate:60:tokens": total, "rate:2592000:tokens": total}
    await advance(app, 61)
    await app.flush()
    assert await used(app) == {"rate:2592000:tokens": total}


async def test_a_refund_lets_a_held_job_start_and_an_excess_holds_one(app):
    latch = Latch(app)

    @app.handler("ask")
    async def ask(payload):
        await explained(app, second, "is held by")
        await current_job().charge(10, key="t")
        await latch.runs(second)
        await current_job().charge(990, key="t")
        latch.open()

    first = await app.dispatch("ask").rate_limit(1000, 600, "t", 800)
    second = await app.dispatch("latch").rate_limit(1000, 600, "t", 800)
    await app.flush()
    await app.result(first)
    await app.dispatch("latch").rate_limit(1000, 600, "t", 0)
    assert await app.flush() == 0


async def test_a_charge_is_safe_to_repeat(app):
    now = await app._runtime.database.read(lambda tx: tx.now())
    usage = Usage(Spend(1, "k", now, 70), rate("k", 100, 60, 20)[:1])
    for _ in range(2):
        await record_usage(app._runtime.database, [usage])
    assert await used(app) == {"rate:60:k": 50}


async def test_a_charge_survives_the_rollback_of_a_transaction_and_works_in_a_thread(app):
    async def rolls_back(payload):
        async with current_job().transaction():
            await current_job().charge(7, key="k")
            raise ValueError

    app.register("a", rolls_back, max_attempts=1, rate_limit=(99, 60, "k"))
    app.register("b", lambda _: current_job().charge(20, "k").blocking(), rate_limit=(99, 60, "k"))
    app.register("c", lambda _: current_job().charge(20, "typo").blocking(), max_attempts=1)
    *_, mistaken = await app.batch({"handler": name} for name in "abc")
    await app.flush()
    assert await used(app) == {"rate:60:k": 27}
    assert "no rate with that key" in (await app.get(mistaken)).note


@dataclass
class Spends(Job):
    by_attempt: list[int]
    cost_units = 100
    backoff = 0

    async def handle(self):
        job = current_job()
        await job.charge(1)
        await job.charge(self.by_attempt[job.attempt - 1])
        assert job.attempt == len(self.by_attempt)


class Free(Job):
    cost_units = 0

    async def handle(self): ...


class Agent(Workflow):
    max_cost_units = 1000

    async def handle(self) -> str:
        await self.run(Spends([30]))
        await self.run(Spends([600, 500]))
        try:
            await self.run(Spends([1]))
        except BudgetExceeded as error:
            await self.run(Free())
            return str(error)


async def test_a_budget_counts_what_every_attempt_really_spent(app):
    job_id = await app.dispatch(Agent())
    await app.flush()
    assert "has used 1130 of its 1000" in await app.result(job_id)


async def test_a_job_that_costs_nothing_passes_a_full_budget(database):
    async with database.app(queue_cost_budgets={"default": 1}) as app:
        latch = Latch(app)
        async with app.worker(cost_budget=5):
            await latch.runs(await app.dispatch("latch"))
            await app.result(await app.dispatch(Free()), timeout=30)
            latch.open()


@dataclass
class Deliver(Job):
    endpoint: str
    tries = 1

    def middleware(self):
        return [ThrottlesExceptions(2, 60, key=self.endpoint)]

    async def handle(self):
        assert self.endpoint != "dead"


async def test_a_dead_endpoint_holds_only_its_own_jobs(app):
    await app.batch([Deliver("dead"), Deliver("live")] * 4)
    await app.flush(concurrency=1)
    assert await counts(app) == {"buried": 2, "pending": 2, "completed": 4}
    await app.release_limit("failures:60:dead")
    assert await app.flush(concurrency=1) == 2


async def test_a_refund_expires_with_the_increase_that_it_undoes(app):
    @app.handler("call", rate_limit=(1000, 60, "tokens", 100))
    async def call(payload):
        await advance(app, 20)
        await current_job().charge(900, key="tokens")
        await current_job().charge(10, key="tokens")

    await app.dispatch("call")
    await app.flush()
    assert await used(app) == {"rate:60:tokens": 10}
    await advance(app, 45)
    assert await used(app) == {}


async def test_what_was_released_is_not_refunded_from_other_jobs_units(app):
    app.register("other", noop, rate_limit=(100, 60, "tokens", 100))

    @app.handler("call", rate_limit=(100, 60, "tokens", 100))
    async def call(payload):
        await app.release_limit("rate:60:tokens")
        await app.result(await app.dispatch("other"))
        await current_job().charge(0, key="tokens")

    await app.dispatch("call")
    await app.flush()
    assert await used(app) == {"rate:60:tokens": 100}


async def test_jobs_that_are_too_heavy_for_an_override_hold_up_no_lighter_ones(app):
    app.register("call", noop)
    await app.set_limit("rate:60:tokens", 5)
    heavy, *_ = await app.batch(
        app.dispatch("call").rate_limit(100, 60, "tokens", units) for units in [50] * 9 + [1, 1]
    )
    assert await app.flush() == 2
    assert "it needs 50" in await app.explain(heavy)
