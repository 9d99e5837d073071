import asyncio

import pytest

from queuety_async import Handler, SchemaError, current_job
from tests.support.queues import advance, counts


async def test_flush_opens_the_app_and_finds_nothing(database):
    assert await database.app().flush() == 0


async def test_flush_runs_all_queues_and_what_their_jobs_dispatch(app):
    @app.handler("countdown")
    async def countdown(payload):
        if n := payload["n"]:
            await app.dispatch("countdown", {"n": n - 1}).on_queue(f"queue {n}")

    await app.dispatch("countdown", {"n": 5})

    assert await app.flush() == 6
    assert await counts(app) == {"completed": 6}


async def test_flush_leaves_what_is_not_due_and_runs_it_when_it_is(app, seen):
    await app.dispatch("note").delay(3600)
    assert await app.flush() == 0
    await advance(app, 3600)
    assert await app.flush() == 1


async def test_flush_counts_attempts_and_with_wait_sits_out_retries_and_delays(app, seen):
    @app.handler("flaky", backoff=0.1)
    async def flaky(payload):
        if current_job().attempt < 3:
            raise RuntimeError

    first = await app.dispatch("flaky")
    await app.dispatch("note").after(first).delay(0.05)
    await app.batch(app.dispatch("note").rate_limit(1, 0.1) for _ in range(3))

    assert await app.flush(wait=True) == 7
    assert await counts(app) == {"completed": 5}


async def test_flush_does_not_wait_for_jobs_that_it_could_never_run(app, seen):
    app.register("doomed", lambda payload: 1 / 0, max_attempts=1)
    await app.dispatch("note").after(await app.dispatch("doomed"))
    await app.dispatch("nobody has this")
    await app.dispatch("note").on_queue("elsewhere").delay(3600)
    await app.pause("paused")
    await app.dispatch("note").on_queue("paused").delay(3600)

    async with asyncio.timeout(30):
        assert await app.flush(["default", "paused"], wait=True) == 1


async def test_flush_returns_only_after_the_hooks_and_their_jobs(app, seen):
    @app.handler("doomed", max_attempts=1)
    class Doomed(Handler):
        async def handle(self, payload):
            raise KeyError(payload["n"])

        async def failed(self, payload, exception):
            await asyncio.sleep(0.01)
            await app.dispatch("note", {"n": exception.args[0]})

    await app.batch(app.dispatch("doomed", {"n": n}) for n in range(130))

    assert await app.flush() == 260
    assert sorted(seen) == [*range(130)]


async def test_flushes_side_by_side_run_each_job_once(app, seen):
    await app.batch(app.dispatch("note", {"n": n}) for n in range(300))

    assert sum(await asyncio.gather(*(app.flush(concurrency=10) for _ in range(3)))) == 300
    assert sorted(seen) == [*range(300)]


async def test_flush_raises_when_the_queues_tables_are_gone(database):
    async with database.app() as app:
        await database.sql("drop table {notices}")
        with pytest.raises(SchemaError, match="tables are gone"):
            async with asyncio.timeout(30):
                await app.flush()
