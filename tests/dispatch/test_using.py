import asyncio
import sqlite3
from contextlib import closing

import aiosqlite
import asyncpg
import pytest
from sqlalchemy import create_engine
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker
from sqlalchemy.orm import Session

from queuety_async import InvalidJob, JobNotFound, QueuetyError
from tests.support.queues import PATIENCE, counts, reaches

ITEM = {"handler": "work"}


async def work(payload): ...


async def dispatch_in_every_way(app, connection):
    first, _ = await asyncio.gather(
        app.dispatch("work").using(connection), app.dispatch("other").unique().using(connection)
    )
    await app.dispatch("work").after(first).using(connection)
    await app.batch([ITEM, ITEM]).using(connection)
    await app.chain([ITEM, ITEM]).using(connection).dispatch()


async def test_jobs_exist_once_the_caller_commits(app, database, connect, orders):
    client = await connect()
    await client.execute(f"insert into {orders} values (1)")
    await dispatch_in_every_way(app, client.connection)
    assert await counts(app) == {}
    await client.commit()
    assert await counts(app) == {"pending": 7}
    assert await database.sql("select n from {orders}") == [(1,)]
    app.register("work", work)
    assert await app.flush() == 6


async def test_a_rollback_undoes_them_even_as_the_first_statement(app, connect):
    client = await connect()
    await dispatch_in_every_way(app, client.connection)
    await client.rollback()
    await client.execute("select 1")
    if hasattr(client.connection, "commit"):  # which would store whatever the rollback missed
        await client.commit()
    assert await counts(app) == {}
    assert await app.jobs() == []


async def test_a_refusal_leaves_the_caller_s_transaction_usable(app, database, connect, orders):
    client = await connect()
    with pytest.raises(JobNotFound):
        await app.batch([ITEM, app.dispatch("work").after(10**9)]).using(client.connection)
    await client.execute(f"insert into {orders} values (1)")
    await client.commit()
    assert (await counts(app), await database.sql("select n from {orders}")) == ({}, [(1,)])


async def test_the_commit_wakes_a_worker_that_is_not_polling(database, connect):
    app = database.app(poll_interval=600, stale_timeout=600)
    app.register("work", work)
    async with app.worker():
        await app.result(await app.dispatch("work"), PATIENCE)
        client = await connect()
        job_id = await app.dispatch("work").using(client.connection)
        await client.commit()
        await reaches(app, job_id, "completed")


@pytest.mark.parametrize("bond", ["dependency", "limit"])
async def test_a_job_held_by_one_that_ends_before_the_commit_starts_after_it(database, bond):
    app = database.app(poll_interval=600, stale_timeout=600)
    release = asyncio.Event()

    @app.handler("held", concurrency_group="one", concurrency_limit=1 if bond == "limit" else 9)
    async def held(payload):
        await release.wait()

    async with app.worker():
        first = await app.dispatch("held")
        await reaches(app, first, "processing")
        connection = await database.connect()
        try:
            await connection.execute("begin")
            later = [app.dispatch("held") for _ in range(2)]
            later = [job.after(first) for job in later] if bond == "dependency" else later
            ids = await app.batch(later).using(connection)
            release.set()
            if database.backend == "postgres":  # SQLite has one writer, and it is the caller
                await reaches(app, first, "completed")
                await reaches(app, await app.dispatch("held"), "completed")
            await connection.execute("commit")
        finally:
            await connection.close()
        for job_id in ids:
            await reaches(app, job_id, "completed")


@pytest.mark.parametrize("first_commits", [False, True])
async def test_two_transactions_with_the_same_unique_job_leave_one_run(
    app, database, connect, first_commits
):
    first, second = await connect(), await connect()
    ids = [await app.dispatch("work").unique().using(first.connection)]
    rival = asyncio.create_task(app.dispatch("work").unique().using(second.connection))
    if database.backend == "postgres":  # SQLite has one writer
        await rival
    await (first.commit() if first_commits else first.rollback())
    ids = [*ids * first_commits, await rival]
    await second.commit()
    app.register("work", lambda payload: "done")
    assert await app.flush() == 1
    assert [await app.result(job_id) for job_id in ids] == ["done"] * len(ids)
    assert await counts(app) == {"completed": 1}


async def test_a_savepoint_that_is_rolled_back_takes_its_job_with_it(app, engine, orders):
    async with AsyncSession(engine) as session, session.begin():
        kept = await app.dispatch("work").using(session)
        savepoint = await session.begin_nested()
        await app.dispatch("work").using(session)
        await savepoint.rollback()
    assert [job.id for job in await app.jobs()] == [kept]


async def test_a_scoped_session_serves_too(app, engine):
    session = async_scoped_session(async_sessionmaker(engine), asyncio.current_task)
    await app.dispatch("work").using(session)
    await session.commit()
    await session.remove()
    assert await counts(app) == {"pending": 1}


async def test_a_connection_from_an_asyncpg_pool_serves_but_not_the_pool(postgres_database):
    pool = asyncpg.create_pool(postgres_database.url, min_size=1)
    async with postgres_database.app() as app, pool:
        async with pool.acquire() as connection, connection.transaction():
            await app.dispatch("work").using(connection)
        assert await counts(app) == {"pending": 1}
        with pytest.raises(InvalidJob, match="needs a connection"):
            await app.dispatch("work").using(pool)


async def test_what_is_not_a_connection_to_the_queue_s_database_is_refused(app, engine, tmp_path):
    sync_engine = create_engine("sqlite://")
    async with aiosqlite.connect(tmp_path / "other.db") as other:
        with closing(sqlite3.connect(":memory:")) as sync, Session(sync_engine) as sync_session:
            for wrong in (other, sync, sync_session, engine, "a string"):
                with pytest.raises(InvalidJob, match="connection"):
                    await app.dispatch("work").using(wrong)
    sync_engine.dispose()
    assert await counts(app) == {}


async def test_a_postgres_connection_is_refused_by_a_queue_in_sqlite(
    sqlite_database, postgres_database
):
    connection = await postgres_database.connect()
    try:
        async with sqlite_database.app() as app:
            with pytest.raises(InvalidJob, match="the queue is in SQLite"):
                await app.dispatch("work").using(connection)
    finally:
        await connection.close()


@pytest.mark.slow
async def test_on_sqlite_a_dispatch_behind_the_caller_s_own_lock_names_using(sqlite_database):
    async with sqlite_database.app() as app:
        connection = await sqlite_database.connect()
        try:
            await connection.execute("begin immediate")
            with pytest.raises(QueuetyError, match=r"using\(.*nothing was stored"):
                await asyncio.wait_for(app.dispatch("work"), 20)
        finally:
            await connection.close()
        assert await counts(app) == {}


async def test_a_connection_that_autocommits_stores_the_job_at_once(app, database):
    if database.backend == "sqlite":
        path = database.url.removeprefix("sqlite:///")
        connection = await aiosqlite.connect(path, isolation_level=None)
    else:
        connection = await database.connect()
    try:
        with pytest.raises(JobNotFound):
            await app.dispatch("work").after(99).using(connection)
        await app.dispatch("work").using(connection)
    finally:
        await connection.close()
    assert await counts(app) == {"pending": 1}
