"""How an attempt ends, as the author of a job sees it."""

import asyncio
import threading
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from queuety_async import (
    Bury,
    Handler,
    InvalidJob,
    InvalidState,
    Job,
    JobFailed,
    JobTimeout,
    ResultTimeout,
    ResultUnavailable,
    Snooze,
    current_job,
)
from tests.support.queues import advance, counts, eventually


async def fail(payload):
    raise KeyError(f"run {current_job().attempt}")


@pytest.mark.parametrize(
    ("app_backoff", "own_backoff", "delays"),
    [
        (None, None, [60, 120, 240]),
        ("linear", None, [60, 120, 180]),
        ("linear", "fixed", [60, 60]),
        (None, [100, 300], [100, 300, 300]),
    ],
)
async def test_a_failing_job_waits_out_each_backoff_and_is_buried_with_every_error(
    database, app_backoff, own_backoff, delays
):
    async with database.app(retry_backoff=app_backoff) as app:
        app.register("fail", fail, backoff=own_backoff, max_attempts=len(delays) + 1)
        job_id = await app.dispatch("fail")
        for delay in delays:
            assert await app.flush() == 1
            job = await app.get(job_id)
            assert job.status == "pending"
            waits = (job.available_at - job.errors[-1].at).total_seconds()
            assert waits == pytest.approx(delay, abs=0.01)
            await advance(app, delay)
        assert await app.flush() == 1
        job = await app.get(job_id)
    assert job.status == "buried"
    assert [(error.attempt, error.type, error.message) for error in job.errors] == [
        (n, "KeyError", f"'run {n}'") for n in range(1, len(delays) + 2)
    ]
    assert "raise KeyError" in job.errors[0].traceback


async def test_a_timeout_cancels_once_and_reaches_the_failed_hook(app):
    events = []

    class Hang(Job):
        timeout = 0.02
        tries = 1

        async def handle(self):
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.02)
                events.append("cleaned up")

        async def failed(self, exception):
            events.append(type(exception))

    job_id = await Hang.dispatch()
    await app.flush()
    assert events == ["cleaned up", JobTimeout]
    assert (await app.get(job_id)).errors[0].type == "JobTimeout"


async def test_a_timeout_comes_from_the_dispatch_else_the_handler_else_the_app(database):
    async def hang(payload):
        await asyncio.Event().wait()

    async with database.app(max_execution_time=0.01) as app:
        app.register("bare", hang, max_attempts=1)
        app.register("timed", hang, max_attempts=1, timeout=0.02)
        ids = await app.batch(
            [app.dispatch("bare"), app.dispatch("timed"), app.dispatch("timed").timeout(0.03)]
        )
        await app.flush()
        messages = [(await app.get(job_id)).errors[0].message for job_id in ids]
    assert [message.split()[-2] for message in messages] == ["0.01", "0.02", "0.03"]


async def test_a_handler_s_own_timeout_error_is_not_taken_for_the_job_s(app):
    @app.handler("impatient")
    async def impatient(payload):
        await asyncio.wait_for(asyncio.Event().wait(), 0)

    job_id = await app.dispatch("impatient")
    await app.flush()
    assert (await app.get(job_id)).errors[0].type == "TimeoutError"


async def test_failed_runs_at_burial_only_with_the_very_exception(app):
    raised, heard = [], []

    @app.handler("doomed", max_attempts=2, backoff=[0])
    class Doomed(Handler):
        async def handle(self, payload):
            raised.append(ValueError())
            raise raised[-1]

        def failed(self, payload, exception):
            heard.append((payload, exception, threading.current_thread()))

    await app.dispatch("doomed", {"n": 1})
    assert await app.flush() == 2
    [(payload, exception, thread)] = heard
    assert (payload, exception) == ({"n": 1}, raised[1])
    assert thread is not threading.main_thread()


async def test_a_failed_hook_can_dispatch_and_its_own_error_is_only_logged(app, caplog):
    class Apologise(Job):
        async def handle(self): ...

    class Charge(Job):
        async def handle(self):
            raise Bury("the card has expired")

        async def failed(self, exception):
            await Apologise.dispatch()
            raise RuntimeError("the hook broke")

    job_id = await Charge.dispatch()
    await app.flush()
    assert await counts(app) == {"buried": 1, "completed": 1}
    assert "the hook broke" in caplog.text
    assert (await app.get(job_id)).attempts == 1
    with pytest.raises(JobFailed, match=r"buried.*the card has expired"):
        await app.result(job_id)


async def test_snoozing_uses_no_attempt_and_records_no_error(app):
    @app.handler("poll", max_attempts=1)
    async def poll(payload):
        job = current_job()
        if job.snoozes < 2:
            raise Snooze(500)
        return job.attempt

    job_id = await app.dispatch("poll")
    for _ in range(3):
        assert await app.flush() == 1
        await advance(app, 500)
    job = await app.get(job_id)
    assert (job.result, job.attempts, list(job.errors)) == (1, 1, [])


async def test_a_snooze_with_a_key_holds_every_job_under_that_key(app):
    @app.handler("call")
    async def call(payload):
        if payload and not current_job().snoozes:
            raise Snooze(500, key="provider")

    await app.dispatch("call", {"throttled": True}).rate_limit(100, 1, key="provider")
    await app.flush()
    await app.dispatch("call").rate_limit(100, 1, key="provider")
    await app.dispatch("call").rate_limit(100, 1, key="another")
    assert await app.flush() == 1
    await advance(app, 501)
    assert await app.flush() == 2


@dataclass
class Receipt:
    total: Decimal
    at: datetime


RECEIPT = Receipt(Decimal("1.10"), datetime(2030, 1, 1, tzinfo=UTC))


class Annotated(Job):
    async def handle(self) -> list[Receipt]:
        return [RECEIPT]


class Parametrised(Job[list[Receipt]]):
    def handle(self):
        return [RECEIPT]


class ChildOfParametrised(Parametrised): ...


@pytest.mark.parametrize("cls", [Annotated, Parametrised, ChildOfParametrised])
async def test_a_result_comes_back_as_its_annotated_type(app, cls):
    job_id = await cls.dispatch()
    await app.flush()
    assert await app.result(job_id) == [RECEIPT]


async def test_results_that_are_falsy_or_awkward_text_are_kept(app):
    results = [None, 0, False, "", [], "null", "\0", 10**30, {"a": None}]
    app.register("echo", lambda payload: payload["value"])
    ids = await app.batch(app.dispatch("echo", {"value": value}) for value in results)
    await app.flush()
    assert repr([await app.result(job_id) for job_id in ids]) == repr(results)


async def test_a_result_that_cannot_be_stored_does_not_undo_the_success(database):
    results = {"object": object(), "JSON": [float("nan")], "max_payload_bytes": "x" * 200}
    async with database.app(max_payload_bytes=100) as app:
        app.register("odd", lambda payload: results[payload["why"]])
        ids = {why: await app.dispatch("odd", {"why": why}) for why in results}
        await app.flush()
        assert await counts(app) == {"completed": 3}
        for why, job_id in ids.items():
            with pytest.raises(ResultUnavailable, match=why):
                await app.result(job_id)


async def test_waiting_for_a_result_can_time_out(app):
    job_id = await app.dispatch("nobody's")
    with pytest.raises(ResultTimeout):
        await app.result(job_id, timeout=0.01)


async def test_progress_is_visible_while_the_job_runs_and_afterwards(app):
    seen = asyncio.Event()

    @app.handler("import")
    async def importing(payload):
        await current_job().progress(1, 4, "reading \0")
        await seen.wait()
        with pytest.raises(InvalidJob):
            await current_job().progress(float("nan"))
        await current_job().progress(4)

    async def progress():
        return (await app.get(job_id)).progress

    async with app.worker():
        job_id = await app.dispatch("import")
        first = await eventually(progress)
        seen.set()
        await app.result(job_id)
    last = await progress()
    assert (first.done, first.total, first.message) == (1, 4, "reading \\x00")
    assert (last.done, last.total) == (4, None)


async def test_current_job_describes_the_attempt(app):
    seen = []
    app.register("look", lambda payload: seen.append(current_job()), max_attempts=4)
    job_id = await app.dispatch("look", {"a": 1}).on_queue("q").with_meta(tenant="acme")
    due = (await app.get(job_id)).available_at
    await app.flush()
    [job] = seen
    assert (job.id, job.handler, job.queue, job.payload) == (job_id, "look", "q", {"a": 1})
    assert (job.attempt, job.max_attempts, job.snoozes) == (1, 4, 0)
    assert (job.meta, job.state, job.instance) == ({"tenant": "acme"}, None, None)
    assert job.scheduled_for == due
    with pytest.raises(InvalidState):
        current_job()


async def test_jobs_see_neither_each_other_s_context_nor_their_dispatcher_s(app):
    tenant = ContextVar("tenant", default=None)
    tenant.set("the dispatcher's")

    @app.handler("peek")
    async def peek(payload):
        return str(tenant.set("a job's").old_value)

    ids = await app.batch([{"handler": "peek"}] * 3)
    await app.flush(concurrency=1)
    assert {await app.result(job_id) for job_id in ids} == {"<Token.MISSING>"}


async def test_threaded_handlers_are_not_capped_by_a_shared_pool(app):
    everyone = threading.Barrier(50, timeout=60)
    app.register("meet", lambda payload: everyone.wait(), max_attempts=1)
    await app.batch([{"handler": "meet"}] * 50)
    await app.flush()
    assert await counts(app) == {"completed": 50}


@pytest.mark.parametrize(
    ("raised", "status", "attempts"),
    [
        ([Snooze(5), Snooze(60)], "pending", 0),
        ([Snooze(5), Bury("gone")], "buried", 1),
        ([Snooze(5), KeyError()], "pending", 1),
    ],
)
async def test_snooze_and_bury_count_from_inside_a_task_group(app, raised, status, attempts):
    async def fail(error):
        raise error

    @app.handler("fan")
    async def fan(payload):
        async with asyncio.TaskGroup() as group:
            for error in raised:
                group.create_task(fail(error))

    job_id = await app.dispatch("fan")
    await app.flush()
    await advance(app, 10)
    assert await app.flush() == 0
    job = await app.get(job_id)
    assert (job.status, job.attempts) == (status, attempts)


async def test_a_failed_hook_has_the_buried_job_and_the_resources(database):
    seen = []

    class Doomed(Handler):
        async def handle(self, payload):
            raise Bury

        async def failed(self, payload, exception):
            job = current_job()
            seen.append((job.id, job.state, job.attempt, job.max_attempts))
            await app.dispatch("alert")

    async with database.app(resources=lambda: nullcontext("client")) as app:
        app.register("doomed", Doomed)
        job_id = await app.dispatch("doomed").with_meta(tenant="acme")
        await app.flush()
        (alert,) = await app.jobs(handler="alert")

    assert seen == [(job_id, "client", 1, 3)]
    assert (alert.meta, alert.parent_id) == ({"tenant": "acme"}, job_id)
