"""Programs that start together, end carelessly, run out of disk or lack a job's code."""

import asyncio
import os
import sqlite3
import sys
import textwrap
from contextlib import closing

import pytest

from tests.support.processes import write_lock
from tests.support.queues import counts, eventually

PRELUDE = "import asyncio, os, sys\nfrom queuety_async import *\napp = Queuety()\n"


async def start(database, source):
    return await asyncio.create_subprocess_exec(
        sys.executable,
        "-c",
        PRELUDE + textwrap.dedent(source),
        env={**os.environ, **database.env},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )


async def finish(process, patience=60):
    """The lines that it printed, once it has exited cleanly."""
    try:
        output, errors = await asyncio.wait_for(process.communicate(), patience)
    except TimeoutError:
        process.kill()
        raise
    assert (process.returncode, errors.decode()) == (0, "")
    return output.decode().splitlines()


async def open_transactions(database):
    if database.backend == "sqlite":
        with write_lock(database):
            return 0
    ours = f"state like 'idle in transaction%' and query like '%{database.schema}%'"
    return len(await database.sql(f"select from pg_stat_activity where {ours}"))


@pytest.mark.slow
async def test_eight_processes_that_open_a_new_database_together_migrate_it_once(database):
    source = """
        async def main():
            print("waiting", flush=True)
            sys.stdin.readline()
            async with app:
                print(await app.dispatch("work", {}))
        asyncio.run(main())
    """
    processes = [await start(database, source) for _ in range(8)]
    for process in processes:
        await process.stdout.readline()
    for process in processes:
        process.stdin.write(b"go\n")

    printed = await asyncio.gather(*map(finish, processes))

    assert len({job_id for (job_id,) in printed}) == 8
    versions = await database.sql("select version from {migrations} order by version")
    assert versions == [(n + 1,) for n in range(len(database.app().migration_sql()))]


@pytest.mark.slow
@pytest.mark.parametrize("exists", [False, True], ids=["new", "in use"])
async def test_a_write_lock_held_for_three_seconds_is_waited_out(sqlite_database, exists, caplog):
    app = sqlite_database.app()
    app.register("work", lambda payload: "done")
    if exists:
        await app.migrate()

    async def use():
        async with app.worker("*"):  # else it warns of the queues of other tests' job classes
            return await app.result(await app.dispatch("work", {}))

    with write_lock(sqlite_database):
        using = asyncio.create_task(use())
        await asyncio.sleep(3)
        assert not using.done()

    assert await using == "done"
    assert [record for record in caplog.records if record.levelname != "INFO"] == []


async def test_a_script_that_never_closes_the_app_exits_and_keeps_its_job(database):
    source = """
        async def main():
            await app.__aenter__()
            await app.dispatch("work", {})
        asyncio.run(main())
    """
    await finish(await start(database, source))
    async with database.app() as app:
        assert await counts(app) == {"pending": 1}


@pytest.mark.slow
async def test_a_script_that_never_stops_its_worker_exits(app, database):
    source = """
        async def main():
            started = asyncio.Event()

            @app.handler("work")
            async def work(payload):
                started.set()
                await asyncio.Future()

            await app.worker().__aenter__()
            await app.dispatch("work", {})
            await started.wait()
        asyncio.run(main())
    """
    await finish(await start(database, source))
    assert await open_transactions(database) == 0


async def test_a_worker_left_in_a_background_task_hands_its_jobs_back_at_exit(app, database):
    source = """
        app.configure(shutdown_grace=600)

        async def main():
            started = asyncio.Event()

            @app.handler("work")
            async def work(payload):
                started.set()
                await asyncio.Future()

            async def serve():
                async with app.worker() as worker:
                    await worker.wait()

            forgotten = asyncio.create_task(serve())
            await started.wait()
        asyncio.run(main())
    """
    job_id = await app.dispatch("work", {})

    await finish(await start(database, source))

    job = await app.get(job_id)
    assert (job.status, job.attempts, list(job.errors)) == ("pending", 0, [])
    assert await app.workers() == []


@pytest.mark.slow
async def test_cancelling_at_any_point_of_opening_or_dispatching_leaves_nothing_open(database):
    source = """
        async def use():
            async with app:
                await app.dispatch("work", {}).unique("key")
                await app.batch([app.dispatch("work", {}) for _ in range(5)])

        async def main():
            delay = 0.0002
            while True:
                try:
                    return await asyncio.wait_for(use(), delay)
                except TimeoutError:
                    delay *= 1.15

        asyncio.run(main())
        print("finished", flush=True)
        sys.stdin.readline()
    """
    process = await start(database, source)
    await asyncio.wait_for(process.stdout.readline(), 60)

    async def none_is_open():
        return await open_transactions(database) == 0

    await eventually(none_is_open)
    process.stdin.write(b"go\n")
    await finish(process)
    async with database.app() as app:
        assert (await counts(app))["pending"] % 5 == 1


async def test_a_full_disk_is_a_clear_error_and_every_returned_id_survives(sqlite_database):
    source = """
        import resource

        async def main():
            async with app:
                unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
                resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, unlimited[1]))
                try:
                    while True:
                        print(await app.dispatch("work", {"bulk": "x" * 20_000}))
                except StorageUnavailable as error:
                    refusal = error
                resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
                print(await app.dispatch("work", {}))
                print(refusal)
        asyncio.run(main())
    """
    *ids, refusal = await finish(await start(sqlite_database, source))

    assert "jobs.db" in refusal and "disk" in refusal and "nothing was stored" in refusal
    assert len(ids) > 5
    async with sqlite_database.app() as app:
        assert sorted(job.id for job in await app.jobs(limit=1000)) == [*map(int, ids)]
    assert await sqlite_database.sql("pragma integrity_check") == [("ok",)]


async def test_a_read_only_file_is_a_clear_error(sqlite_database, tmp_path):
    async with sqlite_database.app() as app:
        job_id = await app.dispatch("work", {})
    # Permissions do not bind root, but SQLite will not write a file of a later format version.
    with (tmp_path / "jobs.db").open("r+b") as file:
        file.seek(18)
        file.write(b"\x03")
    source = """
        async def main():
            try:
                async with app:
                    await app.dispatch("work", {})
            except StorageUnavailable as error:
                print(error)
        asyncio.run(main())
    """

    (refusal,) = await finish(await start(sqlite_database, source))

    assert "jobs.db" in refusal and "readonly" in refusal
    with closing(sqlite3.connect(tmp_path / "jobs.db")) as connection:
        assert connection.execute("select id from queuety_jobs").fetchall() == [(job_id,)]


async def test_an_old_worker_leaves_a_new_kind_of_job_waiting_visibly(app, fleet):
    old = await fleet.worker(poll_interval=60)
    novel = await app.dispatch("novel", {})

    assert await app.result(await app.dispatch("work", {}), timeout=30) == old.pid
    assert "no live worker for its handler 'novel'" in await app.explain(novel)
    assert (await app.get(novel)).attempts == 0

    new = await fleet.worker("tests.support.worker_script", "--also=novel", poll_interval=60)

    assert await app.result(novel, timeout=30) == new.pid
    assert (await app.get(novel)).attempts == 1
