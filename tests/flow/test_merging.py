"""Debouncing and collecting."""

import asyncio
import random
from dataclasses import dataclass

import pytest

from queuety_async import InvalidJob, Job, Queuety
from queuety_async.middleware import RateLimited
from tests.support.latches import Latch
from tests.support.queues import advance, counts, eventually


def version(app, n, key="doc", **options):
    return app.dispatch("note", {"n": n}).debounce(key, wait=100, **options)


def items(app, numbers, size=4, **others):
    return app.dispatch("note", {"n": [*numbers], **others}).collect("k", "n", size, wait=100)


async def test_the_last_payload_runs_once_the_key_is_quiet(app, ran):
    ids = set()
    for n in range(10):
        ids.add(await version(app, n))
        await advance(app, 60)
        assert await app.flush() == 0
    (job_id,) = ids
    assert "is debounced" in await app.explain(job_id)
    await version(app, "other", key="other")
    await advance(app, 41)
    await app.flush()
    assert ran == [9] and await app.result(job_id) == {"n": 9}


async def test_max_wait_ends_the_wait_of_a_key_that_is_never_quiet(app, ran):
    for n in range(8):
        await version(app, n, max_wait=200)
        await advance(app, 60)
        await app.flush()
    assert ran == [3, 7]


async def test_a_dispatch_during_a_run_gets_a_run_of_its_own(app):
    latch = Latch(app)
    async with app.worker():
        await latch.runs(first := await app.dispatch("latch").debounce("k", 0))
        later = await asyncio.gather(*(app.dispatch("latch").debounce("k", 0) for _ in range(3)))
        await latch.runs(first, *later)
        latch.open()
    assert len(latch.started) == 2


async def test_a_debounced_job_that_a_limit_holds_takes_the_latest_payload(app, ran):
    for n in range(4):
        await version(app, n).rate_limit(1, 1000)
        await advance(app, 101)
        await app.flush()
    await advance(app, 1000)
    await app.flush()
    assert ran == [0, 3]


async def test_each_debounced_dispatch_renews_the_expiry(app, ran):
    for n in range(3):
        await version(app, n).expires(150)
        await advance(app, 60)
    await advance(app, 41)
    await app.flush()
    assert ran == [2]


async def test_debouncing_in_transactions_runs_the_latest_that_was_committed(app, ran, transaction):
    ids = []
    for n in (1, 2):
        async with transaction() as connection:
            ids.append(await version(app, n).using(connection))
    ids.append(await version(app, 3))
    async with transaction(commits=False) as connection:
        await version(app, 4).using(connection)
    await app.flush()
    await advance(app, 101)
    await app.flush()
    assert ran == [3] and await counts(app) == {"completed": 1}
    assert [await app.result(job_id) for job_id in ids] == [{"n": 3}] * 3


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
async def test_open_transactions_never_wait_for_each_other(app, ran, transaction):
    def every_option(n):
        purged = app.dispatch("note", {"n": "once"}).unique(n % 2, until="purged")
        return [
            version(app, "v"),
            items(app, [n]),
            purged,
            app.dispatch("note", {"n": "o"}).ordered("k"),
        ]

    async with transaction() as one, transaction() as other:
        for connection in (one, other):
            await connection.execute("set transaction isolation level serializable")
        for n, connection in enumerate([one, other, other, one]):
            await app.batch(every_option(n)).using(connection)
        await app.batch(every_option(4))
    await app.flush()
    await advance(app, 101)
    await app.flush()
    assert [ran.count(name) for name in ("v", "once", "o")] == [1, 2, 5]
    assert sorted(n for job in ran if isinstance(job, list) for n in job) == [0, 1, 2, 3, 4]


async def test_a_job_runs_when_it_is_full_or_its_wait_is_over(app, ran):
    ids = [await items(app, [n]) for n in range(6)]
    assert (await app.get(ids[5])).payload == {"n": [4, 5]}
    assert "has collected 2 of 4 items" in await app.explain(ids[5])
    await app.flush()
    assert ran == [[0, 1, 2, 3]]
    await advance(app, 60)
    await items(app, [6])
    await advance(app, 41)
    await app.flush()
    assert ran[1:] == [[4, 5, 6]]
    assert all([n in (await app.result(job_id))["n"] for n, job_id in enumerate(ids)])


@pytest.mark.parametrize("in_transaction", [False, True])
async def test_a_long_list_fills_several_jobs(app, ran, transaction, in_transaction):
    await items(app, [0])
    async with transaction() as connection:
        job = items(app, range(1, 11))
        last = await (job.using(connection) if in_transaction else job)
    await app.flush()
    await advance(app, 101)
    await app.flush()
    assert sorted(ran) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10]]
    assert await app.result(last) == {"n": [8, 9, 10]}


async def test_dispatches_whose_other_fields_differ_are_collected_apart(app, ran):
    await app.batch(items(app, [n], size=2, model="ab"[n % 2]) for n in range(4))
    await app.flush()
    assert sorted(ran) == [[0, 2], [1, 3]]


async def test_a_job_is_closed_before_its_payload_is_too_large(database):
    async with database.app(max_payload_bytes=100) as app:
        for letter in "abcde":
            await items(app, [letter * 40], size=64)
        assert [len(job.payload["n"]) for job in await app.jobs()] == [1, 2, 2]


async def test_concurrent_producers_fill_each_job_and_lose_nothing(app, database, ran):
    async def produce(own, first):
        choose = random.Random(first)
        for n in range(first, first + 90, 3):
            cut = choose.randint(0, 3)
            await items(own, range(n, n + cut), size=16)
            await items(own, range(n + cut, n + 3), size=16)

    async with database.app() as other, app.worker():
        await asyncio.gather(*(produce([app, other][n % 2], n * 90) for n in range(8)))
        await eventually(lambda: len(ran) == 45)
    assert sorted(n for job in ran for n in job) == [*range(720)]
    assert {len(job) for job in ran} == {16}


@pytest.mark.parametrize("action", ["cancel", "run_now"])
async def test_no_item_is_lost_when_an_operator_ends_the_wait(app, ran, action):
    job_id = await items(app, [1])
    await items(app, [2])
    await getattr(app, action)(job_id)
    if action == "cancel":
        assert await items(app, [3]) != job_id
        await app.retry(job_id)
    await app.flush()
    assert ran == [[1, 2]]


async def test_collected_jobs_may_be_ordered(app, ran):
    await app.dispatch("note", {"n": "first"}).ordered("o").delay(500)
    for n in range(6):
        await items(app, [n]).ordered("o")
    await advance(app, 501)
    await app.flush()
    assert ran == ["first", [0, 1, 2, 3], [4, 5]]


@dataclass
class Embed(Job):
    texts: list[str]
    tags: frozenset[str] = frozenset()

    def middleware(self):
        return [RateLimited(1, 1000, "requests"), RateLimited(9, 1000, "texts", len(self.texts))]

    async def handle(self) -> int:
        return len(self.texts)


async def test_a_job_is_one_start_against_a_rate_and_fills_up_while_it_is_held(app):
    ids = []
    for _ in range(5):
        ids.append(await Embed.dispatch(["a", "b"]).collect("embed", "texts", size=8, wait=1))
        await advance(app, 2)
        await app.flush()
    await advance(app, 1000)
    assert await app.flush() == 1
    assert [await app.result(job_id) for job_id in ids] == [2, 8, 8, 8, 8]
    assert {limit.name: limit.used for limit in await app.limits()}["rate:1000:texts"] == 8


async def test_a_test_queue_shows_the_merged_payloads():
    app = Queuety("sqlite:///unused.db")
    async with app.testing() as queue:
        for n in (1, 2):
            await version(app, n)
            await items(app, [n])
        assert [job.payload for job in queue.dispatched] == [{"n": 2}, {"n": [1, 2]}]


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda job: job.unique().debounce("k", 1), "cannot be combined"),
        (lambda job: job.debounce("k", 1).collect("k", "texts", 2, 1), "cannot be combined"),
        (lambda job: job.debounce("k", 5, max_wait=1), "at least the wait"),
        (lambda job: job.debounce("k", 1).delay(5), "no delay"),
        (lambda job: job.collect("k", "texts", 2, 1).after(1), "or after"),
        (lambda job: job.collect("k", "texts", 2, 1).expires(9), "cannot expire"),
        (lambda job: job.collect("k", "text", 2, 1), "no such field"),
        (lambda job: job.collect("k", "tags", 2, 1), "has a frozenset"),
        (lambda job: job.collect("k", "texts", 0, 1), "size of collect"),
        (lambda job: job.collect("k", "texts", 2, 1).rate_limit(9, 1, units=2), "units of one"),
        (lambda job: job.debounce("k", 5).expires(5), "within its wait"),
        (lambda job: job.delay(9).expires(5), "within its wait"),
        (lambda job: job.debounce("", 1), "key must be"),
        (lambda job: job.ordered("k", on_burial="drop"), "'block' or 'skip'"),
        (lambda job: job.fair(None), "fair key must be"),
        (lambda job: job.rate_limit(5, 1, units=6), "units 6 can never fit"),
        (lambda job: Embed.with_chain([Embed([]), job.debounce("k", 1)]), "first link"),
    ],
)
@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
async def test_what_has_no_sound_meaning_is_refused_with_the_reason(app, build, reason):
    with pytest.raises(InvalidJob, match=reason):
        await build(Embed.dispatch(["a"]))
    assert await counts(app) == {}


@pytest.mark.parametrize("how", ["one by one", "in a batch", "in a transaction"])
async def test_a_dispatch_is_not_merged_past_another_job_of_its_order_key(
    app, ran, transaction, how
):
    jobs = [version(app, 1), version(app, 2), app.dispatch("note", {"n": "delete"})]
    jobs += version(app, 3), version(app, "other", key="other"), version(app, 4), version(app, 5)
    jobs = [job.ordered("k") for job in jobs]
    if how == "in a transaction":
        async with transaction() as connection:
            await app.batch(jobs).using(connection)
    for job in {"one by one": jobs, "in a batch": [jobs]}.get(how, []):
        await (app.batch(job) if job is jobs else job)
    await advance(app, 101)
    await app.flush()
    assert ran == [2, "delete", 3, "other", 5]


async def test_ordered_items_keep_their_order_beside_a_transaction(app, ran, transaction):
    async with transaction() as connection:
        await items(app, [1, 2], size=3).ordered("k").using(connection)
    await items(app, [3, 4], size=3).ordered("k")
    await app.flush()
    await advance(app, 101)
    await app.flush()
    assert [n for numbers in ran for n in numbers] == [1, 2, 3, 4]


async def test_a_retry_never_runs_a_stale_payload_last(app):
    ran = []

    @app.handler("save", backoff=[500])
    async def save(payload):
        ran.append(payload["n"])
        assert len(ran) > 1

    for n in (1, 2):
        await app.dispatch("save", {"n": n}).debounce("doc", 0)
        await app.flush()
    await advance(app, 600)
    await app.flush()
    assert ran == [1, 2, 2] and await counts(app) == {"completed": 2}


async def test_a_schedule_that_would_debounce_itself_for_ever_is_refused(app):
    with pytest.raises(InvalidJob, match="max_wait"):
        await app.save_schedule("sync", version(app, 1), every=60)
    await app.save_schedule("sync", version(app, 1, max_wait=200), every=60)
