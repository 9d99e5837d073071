import asyncio
from dataclasses import dataclass

from queuety_async import Job
from tests.support.latches import Latch, fail, noop
from tests.support.queues import advance, counts


@dataclass
class Reindex(Job):
    handler_name = "uniqueness.reindex"
    shop: int

    async def handle(self):
        pass


async def test_an_equal_payload_is_a_twin_however_it_was_dispatched(app):
    plain = await app.dispatch("job", {"a": 1, "b": {"c": 2, "d": 3}}).delay(60)
    assert await app.dispatch("job", {"b": {"d": 3, "c": 2}, "a": 1}).unique() == plain
    assert await app.dispatch("job", {"a": 2}).unique() != plain
    assert await app.dispatch("other", {"a": 1, "b": {"c": 2, "d": 3}}).unique() != plain
    (batched,) = await app.batch([Reindex(7)])
    assert await app.dispatch("uniqueness.reindex", {"shop": 7}).unique() == batched


async def test_a_key_stands_for_the_payload_also_within_a_batch(app):
    a, b, again = await app.batch(
        app.dispatch("job", {"n": n}).unique(key) for n, key in enumerate("aba")
    )
    assert a == again != b
    assert (await app.get(a)).payload == {"n": 0}


async def test_a_running_job_is_a_twin_only_until_finished(app):
    latch = Latch(app)
    first = await app.dispatch("latch").unique()
    async with app.worker(concurrency=1):
        await latch.runs(first)
        assert await app.dispatch("latch").unique() == first
        second = await app.dispatch("latch").unique(until="started")
        assert await app.dispatch("latch").unique(until="started") == second != first
        latch.open()
        await app.result(second)
    assert latch.started == [first, second]
    assert await app.dispatch("latch").unique() > second


async def test_a_buried_job_that_has_got_a_twin_can_be_retried(app):
    app.register("job", fail, max_attempts=1)
    buried = await app.dispatch("job").unique()
    await app.flush()
    twin = await app.dispatch("job").unique()
    await app.retry(buried)
    assert await app.dispatch("job").unique() in (buried, twin)
    assert await app.flush() == 2
    assert await counts(app) == {"buried": 2}


async def test_a_job_that_got_a_twin_while_it_ran_can_fail_and_run_again(app):
    twins = []

    @app.handler("job")
    async def job(payload):
        if not twins:
            twins.append(await app.dispatch("job").unique(until="started").delay(30))
            raise ValueError

    await app.dispatch("job").unique(until="started")
    await app.flush()
    await advance(app, 100)
    assert await app.flush() == 2
    assert await counts(app) == {"completed": 2}


async def test_racing_producers_get_the_same_ids(app, database):
    app.register("job", noop)
    async with database.app() as second, database.app() as third:
        ids = await asyncio.gather(
            *(a.dispatch("job", {"n": n}).unique() for a in (app, second, third) for n in range(20))
        )
    assert ids[:20] == ids[20:40] == ids[40:]
    assert await counts(app) == {"pending": 20}
