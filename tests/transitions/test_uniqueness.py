import asyncio
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from queuety_async import InvalidJob, Job
from tests.support.latches import Latch, fail, noop
from tests.support.queues import advance, counts
from tests.workflows.scripts import flushed, scripted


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


async def test_only_the_first_link_of_a_chain_can_be_unique(app):
    first = await app.dispatch("job").delay(60)
    assert await app.chain([app.dispatch("job").unique(), {"handler": "next"}]).dispatch() == first
    with pytest.raises(InvalidJob, match="item 1: only a chain's first link"):
        await app.chain([{"handler": "other"}, app.dispatch("job").unique()]).dispatch()
    assert await counts(app) == {"pending": 2}


async def test_a_workflow_that_has_taken_a_step_has_started(app):
    async def napper(self):
        await self.sleep(60)

    first = await flushed(app, napper)
    assert await app.dispatch(scripted(napper)).unique() == first
    second = await app.dispatch(scripted(napper)).unique(until="started")
    assert first != second == await app.dispatch(scripted(napper)).unique(until="started")


class Tags(BaseModel):
    numbers: set[int]


@dataclass
class Tag(Job):
    tags: Tags

    async def handle(self): ...


async def test_the_order_of_a_set_in_a_model_makes_no_difference(app):
    one, other = Tags(numbers=[0, 8]), Tags(numbers=[8, 0])
    assert list(one.numbers) != list(other.numbers)
    assert await Tag.dispatch(one) == await Tag.dispatch(other).unique()
