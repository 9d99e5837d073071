import asyncio
import logging

import pytest

from queuety_async import ConfigurationError, Priority, current_job
from tests.support.queues import counts, eventually


async def test_earlier_queues_drain_first_whatever_the_priorities(app, seen):
    await app.dispatch("note", {"n": 3}).on_queue("bulk").with_priority(Priority.URGENT)
    await app.batch(app.dispatch("note", {"n": n}).on_queue("critical") for n in (1, 2))
    await app.dispatch("note", {"n": 4}).on_queue("unserved")

    await app.flush(["critical", "bulk"], concurrency=1)

    assert seen == [1, 2, 3]


async def test_higher_priorities_go_first_and_then_the_oldest(app, seen):
    priorities = [0, 3, 1, 3, 2, 0, 1, 2]
    await app.batch(
        app.dispatch("note", {"n": n}).with_priority(p) for n, p in enumerate(priorities)
    )

    await app.flush(concurrency=1)

    assert seen == [1, 3, 4, 7, 2, 6, 0, 5]


async def test_an_urgent_job_overtakes_a_backlog_that_is_being_drained(app, seen):
    @app.handler("interrupt")
    async def interrupt(payload):
        await app.dispatch("note", {"n": "urgent"}).with_priority(Priority.URGENT)

    await app.batch([app.dispatch("interrupt"), *(app.dispatch("note", {"n": n}) for n in (1, 2))])
    await app.flush(concurrency=1)

    assert seen == ["urgent", 1, 2]


async def test_a_chain_s_next_link_goes_before_the_newer_jobs_of_a_backlog(app, seen):
    await app.chain([app.dispatch("note", {"n": n}) for n in (0, 1)])
    await app.batch(app.dispatch("note", {"n": n}) for n in range(2, 6))
    await app.flush(concurrency=1)
    assert seen == [0, 1, 2, 3, 4, 5]


async def test_the_application_gets_a_turn_while_a_large_claim_is_begun(app, held):
    loop, begun_by_then = asyncio.get_running_loop(), []

    @app.handler("first")
    async def first(payload):
        loop.call_soon(lambda: begun_by_then.append(len(held.started)))

    await app.batch([app.dispatch("first"), *(app.dispatch("held") for _ in range(199))])
    async with app.worker(concurrency=400):
        await held.has_started(199)
        held.release.set()
    assert begun_by_then == [49]


async def test_a_star_serves_queues_old_and_new(database):
    async with database.app(poll_interval=60) as app, database.app() as producer:
        app.register("where", lambda payload: current_job().queue)
        old = await producer.dispatch("where").on_queue("old")
        async with app.worker("*"):
            assert await app.result(old, timeout=20) == "old"
            new = await producer.dispatch("where").on_queue("new")
            assert await app.result(new, timeout=20) == "new"


async def test_queues_behind_a_star_take_turns_after_the_named_ones(app, seen):
    queues = ["a"] * 4 + ["b"] * 4 + ["first"] * 2
    await app.batch(app.dispatch("note", {"n": queue}).on_queue(queue) for queue in queues)

    await app.flush(["first", "*"], concurrency=1)

    assert seen[:2] == ["first", "first"]
    assert {*seen[2:6]} == {"a", "b"}


async def test_a_worker_fills_its_concurrency_and_holds_no_more(app, held):
    await app.batch(app.dispatch("held") for _ in range(20))
    async with app.worker(concurrency=7):
        await held.has_started(7)
        assert await counts(app) == {"processing": 7, "pending": 13}
        held.release.set()
        await held.has_started(20)
    assert await counts(app) == {"completed": 20}


@pytest.mark.parametrize(
    ("limits", "most"), [({"concurrency": 5}, 5 * 3), ({"cost_budget": 7}, 7)], ids=str
)
async def test_a_workers_bounds_hold_while_jobs_end_in_every_way(app, limits, most):
    running = peak = 0

    @app.handler("churn", backoff=0)
    async def churn(payload):
        nonlocal running, peak
        peak = max(peak, running := running + payload["cost"])
        await asyncio.sleep(0.002)
        running -= payload["cost"]
        if payload["fails"] and current_job().attempt == 1:
            raise RuntimeError

    costs = [3] * 60 if "concurrency" in limits else [1, 1, 7, 3] * 15
    ids = await app.batch(
        app.dispatch("churn", {"cost": cost, "fails": n % 3 == 0}).cost_units(cost)
        for n, cost in enumerate(costs)
    )
    async with app.worker(**limits):
        for job_id in ids:
            await app.result(job_id, timeout=30)

    assert 3 < peak <= most


async def test_a_job_from_another_connection_wakes_an_idle_worker(database):
    async with database.app(poll_interval=60) as app, database.app() as producer:
        app.register("echo", lambda payload: payload["n"])
        async with app.worker():
            for n in range(5):
                job_id = await producer.dispatch("echo", {"n": n})
                assert await producer.result(job_id, timeout=20) == n


async def test_each_of_several_delayed_jobs_wakes_the_worker(database):
    async with database.app(poll_interval=60) as app:
        app.register("noop", lambda payload: None)
        ids = await app.batch(app.dispatch("noop").delay(0.15 * n) for n in (1, 2, 3))
        async with app.worker():
            await app.result(ids[-1], timeout=20)
        for job in await app.jobs():
            assert job.started_at >= job.available_at > job.created_at


async def test_resuming_a_queue_wakes_the_worker(database):
    async with database.app(poll_interval=60) as app, app.worker(["paused", "default"]):
        app.register("noop", lambda payload: None)
        await app.pause("paused")
        job_id = await app.dispatch("noop").on_queue("paused")
        await app.result(await app.dispatch("noop"), timeout=20)
        assert (await app.get(job_id)).status == "pending"

        await app.resume("paused")

        await app.result(job_id, timeout=20)


async def test_a_handler_registered_later_gets_the_jobs_that_waited_for_it(database):
    async with database.app(poll_interval=60) as app, app.worker():
        job_id = await app.dispatch("late")
        await eventually(lambda: database.sql("select 1 from {jobs} where stage = 'unserved'"))
        app.register("late", lambda payload: "ran")
        assert await app.result(job_id, timeout=20) == "ran"


async def test_no_retry_starts_before_its_backoff_among_four_workers(database):
    backoff = 0.4
    apps = [database.app(poll_interval=60, pool_size=3) for _ in range(4)]

    async def fail_once(payload):
        if current_job().attempt == 1:
            raise RuntimeError

    for each in apps:
        each.register("flaky", fail_once, backoff=backoff)
    async with (
        apps[0].worker(concurrency=10),
        apps[1].worker(concurrency=10),
        apps[2].worker(concurrency=10),
        apps[3].worker(concurrency=10),
    ):
        app = apps[0]
        ids = await app.batch(app.dispatch("flaky") for _ in range(200))
        await asyncio.gather(*(app.result(job_id, timeout=40) for job_id in ids))
        jobs = await app.jobs(limit=200)

    assert {job.attempts for job in jobs} == {2}
    waits = [(job.started_at - job.errors[0].at).total_seconds() for job in jobs]
    assert min(waits) >= backoff - 1e-5  # instants are rounded to microseconds


async def test_a_worker_warns_of_a_declared_queue_that_nobody_serves(app, caplog):
    app.register("resize", lambda payload: None, queue="pictures")
    with caplog.at_level(logging.WARNING):
        async with app.worker("pictures"), app.worker():
            assert "'pictures'" not in caplog.text
        async with app.worker():
            assert "'pictures', but no live worker serves it" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"queues": []}, "at least one queue"),
        ({"queues": 7}, "queues must be a list"),
        ({"queues": ["a", ""]}, "a queue must be"),
        ({"concurrency": 0}, "concurrency"),
        ({"cost_budget": 1.5}, "cost_budget"),
    ],
)
def test_a_bad_argument_is_refused_by_name(sqlite_database, arguments, cause):
    with pytest.raises(ConfigurationError, match=cause):
        sqlite_database.app().worker(**arguments)
