import asyncio
import logging
import signal
import threading
from contextlib import asynccontextmanager, suppress

import anyio
import pytest

from queuety_async import Handler, InvalidState, current_job
from queuety_async.worker import shutdown
from tests.support.queues import counts, eventually, reaches


@pytest.fixture
def short_unwinding(monkeypatch):
    monkeypatch.setattr(shutdown, "_UNWINDING", 0.1)


async def assert_refunded(app, job_id):
    job = await app.get(job_id)
    assert (job.status, job.attempts, list(job.errors)) == ("pending", 0, [])
    assert await app.workers() == []


async def test_a_stopping_worker_finishes_its_jobs_and_claims_no_more(app, held):
    await app.dispatch("held")
    async with app.worker() as worker:
        await held.has_started()
        worker.stop()
        await worker.wait()
        late = await app.dispatch("held")
        asyncio.get_running_loop().call_later(0.1, held.release.set)

    assert await counts(app) == {"completed": 1, "pending": 1}
    await assert_refunded(app, late)


async def test_jobs_that_outlast_the_grace_are_cancelled_once_and_refunded(app, held):
    plain = await app.dispatch("held")
    limited = await app.dispatch("held").concurrency_group("one", 1)
    async with app.worker() as worker:
        await held.has_started(2)
        worker.stop(grace=0.05)

    assert sorted(held.cancelled) == [plain, limited]
    await assert_refunded(app, plain)
    await assert_refunded(app, limited)
    held.release.set()
    assert await app.flush() == 2


async def test_cancelling_a_stopping_worker_ends_its_grace_and_still_refunds(app, held, caplog):
    async def work():
        async with app.worker():
            await held.has_started()
            leaving.set()

    leaving = asyncio.Event()
    job_id = await app.dispatch("held")
    working = asyncio.create_task(work())
    await leaving.wait()

    working.cancel()
    with pytest.raises(asyncio.CancelledError):
        await working

    await assert_refunded(app, job_id)
    assert "cannot be cancelled" not in caplog.text


async def test_a_cancelled_anyio_scope_stops_the_worker_gracefully(app, held):
    await app.dispatch("held")
    with anyio.CancelScope() as scope:
        async with app.worker():
            await held.has_started()
            asyncio.get_running_loop().call_later(0.05, held.release.set)
            scope.cancel()
            await asyncio.Future()

    assert await counts(app) == {"completed": 1}
    assert await app.workers() == []


async def test_stopping_ends_though_a_handler_swallows_its_cancellation(
    database, caplog, short_unwinding
):
    started, release = asyncio.Event(), asyncio.Event()

    async def stubborn(payload):
        started.set()
        while not release.is_set():
            with suppress(asyncio.CancelledError):
                await release.wait()

    async def last_seen():
        return (await database.sql("select seen_at from {workers}"))[0][0]

    async with database.app(shutdown_grace=0, stale_timeout=0.6) as app:
        app.register("stubborn", stubborn)
        job_id = await app.dispatch("stubborn")
        async with app.worker() as worker:
            await started.wait()
        try:
            assert worker.stragglers == [job_id]
            assert f"job {job_id} (stubborn) cannot be cancelled" in caplog.text
            at_stop = await last_seen()

            async def lease_was_renewed():
                return await last_seen() > at_stop + 0.2

            await eventually(lease_was_renewed)
        finally:
            release.set()
        await eventually(lambda: not worker.stragglers)
        await eventually(app.recover)
        assert (await app.get(job_id)).attempts == 0  # a stop is no crash
        assert await app.flush() == 1


async def test_a_thread_that_ends_just_after_the_grace_keeps_its_work(app):
    started, release = threading.Event(), threading.Event()
    app.register("thread", lambda payload: started.set() or release.wait(30))
    job_id = await app.dispatch("thread")
    async with app.worker() as worker:
        await eventually(started.is_set)
        worker.stop(grace=0)
        asyncio.get_running_loop().call_later(0.1, release.set)

    assert await app.result(job_id, timeout=0.5) is True


async def test_the_hook_of_a_burial_during_the_grace_runs_before_the_worker_leaves(app, held):
    causes = []

    @app.handler("doomed", max_attempts=1)
    class Doomed(Handler):
        async def handle(self, payload):
            await held.handle(payload)
            raise KeyError

        async def failed(self, payload, exception):
            causes.append(type(exception))

    await app.dispatch("doomed")
    async with app.worker():
        await held.has_started()
        held.release.set()

    assert causes == [KeyError]


async def test_a_hook_survives_any_number_of_graceful_stops(app, short_unwinding):
    starts, release, ended = [], asyncio.Event(), asyncio.Event()

    @app.handler("doomed", max_attempts=1)
    class Doomed(Handler):
        async def handle(self, payload):
            raise KeyError

        async def failed(self, payload, exception):
            starts.append(exception)
            await release.wait()
            ended.set()

    await app.dispatch("doomed")
    for count in range(1, 6):
        async with app.worker() as worker:
            await eventually(lambda count=count: len(starts) == count)
            worker.stop(grace=0)
    release.set()
    await app.flush()

    assert ended.is_set()


async def test_quick_starts_and_stops_lose_nothing_and_leave_nothing_behind(database):
    tasks, threads = asyncio.all_tasks(), set(threading.enumerate())
    app, ends = database.app(shutdown_grace=0), []

    @app.handler("brief")
    async def brief(payload):
        await asyncio.sleep(0.002)
        ends.append(current_job().id)

    async with app:
        jobs = [app.dispatch("brief") for _ in range(200)]
        ids = await app.batch(
            job.concurrency_group("few", 3) if n % 4 == 0 else job for n, job in enumerate(jobs)
        )
        for pause in range(15):
            async with app.worker(concurrency=8):
                await asyncio.sleep(pause / 2000)
            assert "processing" not in await counts(app)
        await app.flush()
        assert sorted(ends) == ids
        assert {job.attempts for job in await app.jobs(limit=200)} == {1}
        assert await app.workers() == []

    assert asyncio.all_tasks() <= tasks
    await eventually(lambda: set(threading.enumerate()) <= threads)


async def test_a_worker_starts_only_once(app):
    worker = app.worker()
    async with worker:
        pass
    with pytest.raises(InvalidState, match="starts only once"):
        await worker.__aenter__()


async def test_a_worker_may_be_entered_and_left_by_different_tasks(app, seen):
    worker = app.worker()
    await asyncio.create_task(worker.__aenter__())
    await reaches(app, await app.dispatch("note"), "completed")
    await asyncio.create_task(worker.__aexit__(None, None, None))
    assert await app.workers() == []


async def test_an_embedded_worker_touches_neither_signals_nor_logging(app):
    def configuration():
        loggers = logging.getLogger(), logging.getLogger("queuety_async")
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, [(logger.level, [*logger.handlers]) for logger in loggers]

    before = configuration()
    async with app.worker():
        assert configuration() == before


async def test_resources_are_entered_once_and_outlive_the_last_job(database):
    events = []

    @asynccontextmanager
    async def resources():
        events.append("enter")
        yield "a client"
        events.append("exit")

    async def use(payload):
        events.append(current_job().state)
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(0.01)
            events.append("job ends")

    async with database.app(resources=resources, shutdown_grace=0) as app:
        app.register("use", use)
        await app.batch([app.dispatch("use"), app.dispatch("use")])
        async with app.worker():
            await eventually(lambda: len(events) == 3)

    assert events == ["enter", "a client", "a client", "job ends", "job ends", "exit"]


async def test_resources_that_fail_to_open_leave_no_worker_and_no_open_app(database):
    @asynccontextmanager
    async def resources():
        raise ConnectionError("no cache")
        yield

    app = database.app(resources=resources)
    with pytest.raises(ConnectionError, match="no cache"):
        await app.flush()

    assert "closed" in repr(app)
    assert await database.sql("select id from {workers}") == []
