import asyncio
import random
from collections import Counter
from dataclasses import dataclass

import pytest

from queuety_async import Job
from queuety_async.limits.turns import in_turns
from tests.support.latches import Latch, explained
from tests.support.queues import advance, eventually


def jobs(app, keys, handler="note"):
    """A job for each letter. A dot has no key."""
    return [
        app.dispatch(handler, {"n": key})
        if key == "."
        else app.dispatch(handler, {"n": key}).fair(key)
        for key in keys
    ]


def assert_takes_turns(ran, slack=1):
    """While two keys both have jobs left, neither gets further ahead than `slack`."""
    left, served = Counter(ran), Counter()
    for key in ran:
        served[key] += 1
        left[key] -= 1
        assert all(served[key] - served[other] <= slack for other in +left), "".join(ran)


@pytest.mark.parametrize("concurrency", [1, 3, 7, 100])
async def test_keys_take_turns_and_no_key_counts_as_one_more(app, ran, concurrency):
    await app.batch(jobs(app, "a" * 40 + "." * 20 + "b" * 5 + "é" * 9 + "Z"))
    assert await app.flush(concurrency=concurrency) == 75
    assert_takes_turns(ran, 1 if concurrency < 40 else 15)
    assert set(ran[:5]) == set("a.béZ")


async def test_a_keys_own_jobs_go_oldest_first_and_priority_comes_before_turns(app, ran):
    await app.batch(
        app.dispatch("note", {"n": n}).fair(n % 2).with_priority(n // 6) for n in range(12)
    )
    await app.flush(concurrency=1)
    assert ran == [7, 6, 9, 8, 11, 10, 1, 0, 3, 2, 5, 4]


async def test_one_key_alone_fills_every_slot_and_a_new_key_gets_the_next(app):
    latch = Latch(app)
    hog = await app.batch(jobs(app, "a" * 500, "latch"))
    async with app.worker(concurrency=10):
        await latch.runs(*hog[:10])
        (newcomer,) = await app.batch(jobs(app, "b", "latch"))
        assert "under the fair key 'b'" in await app.explain(newcomer)
        latch.release(hog[0])
        await latch.runs(newcomer, *hog[1:10])
        assert len(await app.jobs("processing")) == 10
        latch.open()


async def test_workers_share_one_round(app, ran):
    keys = [chr(0x100 + n) for n in range(300)]
    await app.batch(jobs(app, keys * 3))
    await asyncio.gather(*(app.flush(concurrency=10) for _ in range(4)))
    assert len(set(ran[:300])) > 260


async def test_jobs_too_large_to_be_claimed_together_still_take_turns(app, ran, monkeypatch):
    monkeypatch.setattr("queuety_async.worker.fetcher.BATCH_BYTES", 1)
    await app.batch(jobs(app, "aaabbbcccddd"))
    await app.flush(concurrency=4)
    assert_takes_turns(ran)


@pytest.mark.parametrize("in_one_batch", [True, False])
async def test_keys_take_turns_at_a_shared_rate(app, ran, in_one_batch):
    async def send(keys):
        limited = [job.rate_limit(4, 100) for job in jobs(app, keys)]
        await (app.batch(limited) if in_one_batch else asyncio.gather(*limited))

    await send("a" * 60)
    assert await app.flush() == 4
    await send("." * 6 + "b" * 6 + "c" * 2)
    ran.clear()
    for _ in range(6):
        await app.flush()
        await advance(app, 101)
    assert len(ran) == 20
    assert Counter(ran[:8]) == dict.fromkeys("a.bc", 2)
    assert_takes_turns(ran, 2)


async def test_keys_take_turns_at_a_shared_group(app, ran):
    latch = Latch(app)
    first = await app.dispatch("latch").concurrency_group("one", 1)
    async with app.worker():
        await latch.runs(first)
        for keys in ("a" * 20, "bbb", "...", "c"):
            ids = await app.batch(job.concurrency_group("one", 1) for job in jobs(app, keys))
            await explained(app, ids[0], "is held by")
        latch.open()
        await eventually(lambda: len(ran) == 27)
    assert_takes_turns(ran)


async def test_a_fair_line_leaves_no_room_idle(app):
    latch = Latch(app, concurrency_limit=30)
    await app.set_limit("group:latch", 0)
    await app.batch(jobs(app, "a" * 100 + "bcdefghi", "latch"))
    await app.flush()
    async with app.worker():
        await app.set_limit("group:latch", None)
        await eventually(lambda: len(latch.running) == 30)
        running = Counter(job.payload["n"] for job in await app.jobs("processing"))
        assert running == Counter("a" * 22 + "bcdefghi")
        latch.open()


@dataclass
class Report(Job):
    tenant: int

    @property
    def fair_key(self):
        return self.tenant

    async def handle(self): ...


async def test_a_class_or_a_config_may_give_the_key(app, database):
    app.register("configured", lambda payload: None, fair_key="bulk")
    await app.batch([Report(7), {"handler": "configured"}, app.dispatch(Report(7)).fair("x")])
    assert await database.sql("select fair_key from {jobs} order by id") == [
        ("7",),
        ("bulk",),
        ("x",),
    ]
    (queue,) = await app.queues()
    assert queue.oldest_wait is not None and await app.flush() == 3


def test_turns_go_on_from_the_last_key():
    choose = random.Random(1)
    line = [(n, choose.choice(["", "a", "b", "c"])) for n in range(40)]
    order = [key for _, key in in_turns(line, "b")]
    assert order[:4] == ["a", "", "c", "b"]
    assert_takes_turns(order)
