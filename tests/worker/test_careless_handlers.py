"""Whatever a handler raises, returns or does harms only its own job."""

import asyncio
import gc
import logging
import threading
import time
import weakref
from contextlib import suppress
from contextvars import ContextVar

import pytest

from queuety_async import Bury, Handler, JobTimeout, ResultUnavailable, Snooze, current_job
from queuety_async.transitions.unit import MAX_ERRORS
from queuety_async.worker import attempt
from tests.support.queues import counts, eventually, reaches


class Unprintable(Exception):
    def __str__(self):
        raise SystemExit

    __repr__ = __str__


class Falsy(Exception):
    def __bool__(self):
        return False


class Frozen(Exception):
    def __setattr__(self, name, value):
        raise AttributeError(name)


class HalfASnooze(Snooze):
    def __init__(self):
        pass


def odd_exceptions():
    looped = ValueError("its own cause")
    looped.__cause__ = looped
    return [
        asyncio.CancelledError(),
        SystemExit(3),
        KeyboardInterrupt(),
        GeneratorExit(),
        MemoryError(),
        TimeoutError(),
        BaseExceptionGroup("several", [SystemExit(), ValueError()]),
        Unprintable(),
        Falsy(),
        Frozen(),
        HalfASnooze(),
        looped,
        ValueError("nul \x00, escape \x1b[2J, surrogate \ud800, percent %s"),
        ValueError("x" * 2_000_000),
    ]


@pytest.mark.parametrize("style", ["async", "thread"])
async def test_an_odd_exception_fails_its_own_job_and_reaches_its_hook(app, seen, style):
    errors, hooked = odd_exceptions(), {}

    class InThread(Handler):
        def handle(self, payload):
            raise errors[payload["n"]]

        async def failed(self, payload, exception):
            hooked[payload["n"]] = exception
            raise exception

    class OnLoop(InThread):
        async def handle(self, payload):
            raise errors[payload["n"]]

    app.register("odd", InThread if style == "thread" else OnLoop, max_attempts=1)
    ids = await app.batch(app.dispatch("odd", {"n": n}) for n in range(len(errors)))
    await app.dispatch("note")

    logging.disable(logging.CRITICAL)  # pytest's own handler re-raises what formatting raises
    try:
        async with asyncio.timeout(30):
            await app.flush()
    finally:
        logging.disable(logging.NOTSET)

    assert await counts(app) == {"buried": len(errors), "completed": 1}
    for n, job_id in enumerate(ids):
        (stored,) = (await app.get(job_id)).errors
        assert stored.type == type(getattr(errors[n], "exceptions", errors[n:])[0]).__name__
        assert len(stored.message) < 5000 and "\x1b" not in stored.message
        assert hooked[n] is errors[n]


async def test_a_handler_that_cancels_its_own_task_fails_alone(app, seen):
    @app.handler("suicidal", max_attempts=1)
    async def suicidal(payload):
        asyncio.current_task().cancel()
        await asyncio.sleep(0)

    await app.batch([app.dispatch("suicidal"), app.dispatch("note")])
    await app.flush()

    assert await counts(app) == {"buried": 1, "completed": 1}


async def test_a_result_that_cannot_be_stored_does_not_undo_the_success(database):
    looped, deep = [], []
    looped.append(looped)
    for _ in range(5000):
        deep = [deep]
    results = [object(), looped, deep, float("nan"), "\ud800", "x" * 2000, iter(()), Unprintable()]
    async with database.app(max_payload_bytes=1000) as app:

        @app.handler("odd")
        async def odd(payload):
            return results[payload["n"]]

        ids = await app.batch(app.dispatch("odd", {"n": n}) for n in range(len(results)))

        assert await app.flush() == len(results)
        for job_id in ids:
            with pytest.raises(ResultUnavailable, match="completed, but"):
                await app.result(job_id)


async def test_jobs_share_no_context_variables(app):
    tenant = ContextVar("tenant", default=None)
    tenant.set("the application's")

    def swap(payload):
        before = tenant.get()
        tenant.set("a job's")
        return [before]

    async def swap_on_loop(payload):
        return swap(payload)

    app.register("thread", swap)
    app.register("loop", swap_on_loop)
    ids = await app.batch(app.dispatch(name) for name in ("thread", "loop") * 2)
    ids += await app.batch(app.dispatch("loop").concurrency_group("one", 1) for _ in range(2))
    await app.flush(concurrency=1)

    assert [await app.result(job_id) for job_id in ids] == [[None]] * 6
    assert tenant.get() == "the application's"


async def test_a_timeout_cancels_once_and_spares_the_neighbours(app, held):
    patient = await app.dispatch("held")
    hasty = await app.dispatch("held").timeout(0.05).max_attempts(1)
    async with app.worker():
        job = await reaches(app, hasty, "buried")
        held.release.set()
        await app.result(patient, timeout=30)

    assert [error.type for error in job.errors] == [JobTimeout.__name__]
    assert held.cancelled == [hasty]


@pytest.mark.parametrize("style", ["async", "thread"])
async def test_code_that_cannot_be_cancelled_keeps_its_slots_and_no_retry_overlaps_it(
    app, seen, style, caplog, monkeypatch
):
    monkeypatch.setattr(attempt, "_UNCANCELLABLE_AFTER", 0.05)
    release, starts = threading.Event(), []

    def in_thread(payload):
        starts.append(release.is_set())
        release.wait(30)

    async def stubborn(payload):
        starts.append(release.is_set())
        while not release.is_set():
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.01)

    app.register("stuck", in_thread if style == "thread" else stubborn, backoff=0, timeout=0.2)
    job_id = await app.dispatch("stuck").concurrency_group("one", 1).max_attempts(20)
    in_group = await app.dispatch("note").concurrency_group("one", 1)
    async with app.worker():
        try:
            await eventually(lambda: "cannot be cancelled" in caplog.text)
            await app.result(await app.dispatch("note"), timeout=30)
            assert await counts(app) == {"processing": 1, "pending": 1, "completed": 1}
        finally:
            release.set()
        await app.result(job_id, timeout=30)
        await app.result(in_group, timeout=30)

    assert starts[0] is False and all(starts[1:])
    assert (await app.get(job_id)).errors[0].type == JobTimeout.__name__


async def test_threads_are_bounded_by_concurrency_alone(app):
    together = threading.Barrier(60)
    app.register("meet", lambda payload: together.wait(30), max_attempts=1)
    await app.batch(app.dispatch("meet") for _ in range(60))
    await app.flush()
    assert await counts(app) == {"completed": 60}


async def test_a_handler_that_blocks_the_loop_is_named_and_its_neighbour_is_not(app, held, caplog):
    @app.handler("blocker")
    async def blocker(payload):
        patience = time.monotonic() + 30
        while "blocking the event loop" not in caplog.text and time.monotonic() < patience:
            time.sleep(0.02)
        held.release.set()

    await app.dispatch("held")
    job_id = await app.dispatch("blocker")
    await app.flush()

    (warning,) = [record for record in caplog.records if "blocking" in record.getMessage()]
    assert (warning.job_id, warning.handler) == (job_id, "blocker")


async def test_logs_carry_fields_and_never_a_payload_or_a_result(app, caplog):
    @app.handler("login", backoff=0)
    async def login(payload):
        if current_job().attempt < payload["works_at"]:
            raise RuntimeError("refused\nERROR a forged line")
        return payload

    password = "hunter" + "2"
    ids = await app.batch(
        app.dispatch("login", {"password": password, "works_at": n}).on_queue("auth")
        for n in (2, 9)
    )
    with caplog.at_level(logging.DEBUG, "queuety_async"):
        await app.flush()

    records = [record for record in caplog.records if record.name == "queuety_async.jobs"]
    assert sorted((r.job_id, r.attempt, r.levelname) for r in records) == [
        (ids[0], 1, "WARNING"),
        (ids[0], 2, "DEBUG"),
        (ids[1], 1, "WARNING"),
        (ids[1], 2, "WARNING"),
        (ids[1], 3, "ERROR"),
    ]
    assert {(record.handler, record.queue) for record in records} == {("login", "auth")}
    assert not any("\n" in record.getMessage() for record in records)
    assert password not in caplog.text + repr([vars(record) for record in caplog.records])


@pytest.mark.parametrize("has_hook", [False, True])
async def test_a_buried_jobs_exception_is_not_kept_alive(app, has_hook, monkeypatch):
    monkeypatch.setattr(logging.getLogger("queuety_async.jobs"), "disabled", True)
    alive = weakref.WeakSet()

    class Doomed(Handler):
        async def handle(self, payload):
            alive.add(error := Bury())
            raise error

    class Hooked(Doomed):
        async def failed(self, payload, exception):
            pass

    app.register("doomed", Hooked if has_hook else Doomed)
    async with app.worker():
        await reaches(app, await app.dispatch("doomed"), "buried")
        await eventually(lambda: gc.collect() is not None and not alive, patience=10)


async def test_only_the_latest_errors_of_a_job_are_kept(app):
    @app.handler("hopeless", backoff=0, max_attempts=MAX_ERRORS + 5)
    async def hopeless(payload):
        raise RuntimeError

    job_id = await app.dispatch("hopeless")
    await app.flush()

    attempts = [error.attempt for error in (await app.get(job_id)).errors]
    assert attempts == [*range(6, MAX_ERRORS + 6)]
