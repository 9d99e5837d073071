"""An operator's edits in a database shell harm only the rows that were edited."""

import asyncio

import pytest

from queuety_async.testing.conformance.fixtures import take
from tests.support.queues import eventually, reaches


@pytest.mark.parametrize(
    "edit",
    [
        "payload = 'not json'",
        "options = 'not json'",
        "options = '[1]'",
        """options = '{{"timeout": "soon"}}'""",
        "gated = true, payload = ''",
        "gated = true, options = '7'",
    ],
)
async def test_a_row_that_cannot_be_read_is_buried_with_the_reason(database, edit):
    async with database.app(retry_backoff=0) as app:
        app.register("echo", lambda payload: payload)
        edited, other = await app.batch([app.dispatch("echo"), app.dispatch("echo")])
        await database.sql(f"update {{jobs}} set {edit} where id = {edited}")

        async with asyncio.timeout(30):
            await app.flush()

        assert await database.sql("select id, status from {history} order by id") == [
            (edited, "buried"),
            (other, "completed"),
        ]
        assert await database.sql(f"select 1 from {{history}} where id = {edited} and note <> ''")


@pytest.mark.parametrize(
    "edit",
    ["attempts = 1000000", "attempts = -5", "crashes = 99", "meta = 'not json'", "priority = 99"],
)
async def test_odd_numbers_and_labels_do_not_stop_a_job(app, database, edit):
    runs = []

    @app.handler("fails once", backoff=0)
    async def fails_once(payload):
        runs.append(1)
        assert len(runs) > 1

    await app.dispatch("fails once")
    await database.sql(f"update {{jobs}} set {edit}")

    async with asyncio.timeout(30):
        await app.flush()

    assert runs and await database.sql("select id from {jobs}") == []


async def test_a_row_that_names_a_module_imports_nothing(app, database):
    job_id = await app.dispatch("anything")
    await database.sql("update {jobs} set handler = 'this.s'")

    assert await app.flush() == 0

    assert "no live worker" in await app.explain(job_id)
    await app.recount()


async def test_a_running_jobs_row_may_be_deleted(app, database, held):
    await app.dispatch("held")
    async with app.worker(concurrency=1):
        await held.has_started()
        await database.sql("delete from {jobs}")
        held.release.set()
        await reaches(app, await app.dispatch("held"), "completed")
    await app.recount()


async def test_a_worker_whose_row_is_deleted_gives_up_its_jobs_and_joins_again(database):
    runs = []

    async def first_run_hangs(payload):
        runs.append(1)
        await asyncio.sleep(60 if len(runs) == 1 else 0)

    async with database.app(stale_timeout=1, poll_interval=60) as app:
        app.register("work", first_run_hangs)
        job_id = await app.dispatch("work")
        async with app.worker() as worker:
            await eventually(lambda: runs)
            first_id = worker.id
            await database.sql("delete from {workers}")

            await app.result(job_id, timeout=20)
            assert worker.id != first_id


async def test_a_dead_workers_unreadable_row_does_not_stop_its_recovery(app, database, seen):
    job_id = await app.dispatch("note")
    await take(app._runtime.database.storage, queues=["default"])
    await database.sql("update {workers} set manifest = 'not json'")

    await app.flush()

    assert (await app.get(job_id)).status == "completed"


async def test_recover_finds_the_jobs_of_a_dead_worker_whose_row_was_deleted(app, database, seen):
    job_id = await app.dispatch("note")
    await take(app._runtime.database.storage, queues=["default"], plain=["note"])
    await database.sql("delete from {workers}")

    assert await app.recover() == 1

    await app.flush()
    job = await app.get(job_id)
    assert (job.status, [error.type for error in job.errors]) == ("completed", ["WorkerLost"])
