"""Postgres as people configure it."""

import asyncio
import logging
from dataclasses import dataclass, replace

import pytest

from queuety_async import (
    ConfigurationError,
    Job,
    ResultUnavailable,
    StorageUnavailable,
    Workflow,
    current_job,
)
from tests.support.latches import Latch, noop
from tests.support.needs import missing_program
from tests.support.pgbouncer import PGBOUNCER, pgbouncer
from tests.support.processes import Fleet
from tests.support.queues import Database, advance, counts, eventually, reaches


@dataclass
class Insert(Job):
    n: int
    concurrency_limit = 20
    rate_limit = (1000, 1)
    tries = 1

    async def handle(self) -> int:
        async with current_job().transaction() as connection:
            await connection.execute("insert into numbers values ($1)", self.n)
            await asyncio.sleep(0.005)
        return self.n


@dataclass
class InsertAll(Workflow):
    async def handle(self) -> int:
        return sum(await self.run_all([Insert(n) for n in range(60)]))


def as_superuser(database):
    return replace(database, url=f"postgresql://postgres@{database.url.partition('@')[2]}")


async def exercise(database, caplog):
    await database.sql("create table numbers (n integer primary key)")
    async with database.app() as app, app.worker(), app.worker():
        app.register("noop", noop)
        job_id = await app.dispatch(InsertAll())
        for plain in await app.batch([{"handler": "noop"}] * 500):
            await app.result(plain, timeout=30)
        assert await app.result(job_id, timeout=30) == sum(range(60))
        await advance(app, 2)
        await app.purge(0)
    assert [
        r.getMessage()
        for r in caplog.records
        if r.levelno >= logging.WARNING and "declares" not in r.msg
    ] == []


async def test_every_table_can_be_published(new_database, caplog):
    database = await new_database()
    await as_superuser(database).sql("create publication everything for all tables")
    await exercise(database, caplog)
    assert not await database.sql(
        "select relname from pg_class where relnamespace = 'queuety'::regnamespace "
        "and relkind = 'r' and relreplident = 'd' "
        "and oid not in (select indrelid from pg_index where indisprimary)"
    )


@pytest.mark.parametrize("level", ["serializable", "repeatable read"])
@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pooled"])
async def test_the_default_isolation_makes_no_difference(
    new_database, server, tmp_path, caplog, level, pooled
):
    database = await new_database(f"default_transaction_isolation = '{level}'")
    if not pooled:
        return await exercise(database, caplog)
    if PGBOUNCER is None:
        missing_program("this test needs PgBouncer: `apt install pgbouncer`")
    with pgbouncer(server.port, tmp_path, database.url.rpartition("/")[2]) as url:
        await exercise(Database("postgres", url), caplog)


async def test_a_latin1_database_is_refused_on_opening(new_database):
    database = await new_database(options="encoding 'LATIN1' template template0")
    with pytest.raises(ConfigurationError, match=r"LATIN1.*UTF8"):
        async with database.app():
            pass


async def test_a_database_with_no_encoding_keeps_every_character(new_database):
    database = await new_database(options="encoding 'SQL_ASCII' template template0")
    async with database.app() as app:
        app.register("echo", lambda payload: payload)
        job_id = await app.dispatch("echo", {"a": "✓✓✓✓"}).with_meta(city="Zürich")
        await app.flush()
        assert await app.result(job_id) == {"a": "✓✓✓✓"}
        (job,) = await app.jobs(meta={"city": "Zürich"}, cut_at=7)
        assert job.payload == '{"a":"✓'


@pytest.mark.parametrize("code", ["22000", "55000"], ids=["as a bad value", "as if down"])
async def test_an_outcome_that_is_refused_holds_up_no_other_job(postgres_database, code):
    async with postgres_database.app() as app:
        schema = postgres_database.schema
        await postgres_database.sql(
            f"create function {schema}.refuse() returns trigger language plpgsql "
            f"as $$ begin raise 'no' using errcode = '{code}'; end $$"
        )
        await postgres_database.sql(
            "create trigger picky before insert on {history} for each row "
            f"when (new.result = '13') execute function {schema}.refuse()"
        )
        app.register("echo", lambda payload: payload["n"])
        unlucky, *others = await app.batch(app.dispatch("echo", {"n": n}) for n in range(13, 25))
        async with app.worker(concurrency=4):
            assert [await app.result(id, timeout=30) for id in others] == [*range(14, 25)]
            if code == "22000":
                with pytest.raises(ResultUnavailable, match="refused a value"):
                    await app.result(unlucky, timeout=30)
            else:
                await postgres_database.sql("drop trigger picky on {history}")
                assert await app.result(unlucky, timeout=30) == 13


async def test_a_role_with_four_connections_waits_for_an_open_one(new_database):
    database = await new_database(role="connection limit 4")
    async with database.app() as app, app.worker():
        app.register("noop", noop)

        async def use(n):
            job_id = await app.dispatch("noop", {"n": n}).unique().concurrency_group("g", 3)
            await app.result(job_id, timeout=60)
            await asyncio.gather(app.stats(), app.dispatch("noop"), app.get(job_id))

        await asyncio.gather(*map(use, range(50)))


async def test_handlers_transactions_leave_the_queue_a_connection(new_database, caplog):
    database = await new_database(role="connection limit 4")
    async with database.app() as app:

        @app.handler("report")
        async def report(payload):
            async with current_job().transaction():
                await current_job().progress(1)

        await app.batch([{"handler": "report"}] * 30)
        assert await app.flush(concurrency=10) == 30
        assert all(job.progress for job in await app.jobs())
    assert "will try again" not in caplog.text


@pytest.mark.slow
async def test_jobs_run_on_while_the_table_of_workers_is_locked(new_database, caplog):
    database = await new_database()
    async with database.app(stale_timeout=2) as app, app.worker():
        latch = Latch(app)
        await latch.runs(job_id := await app.dispatch("latch"))
        locker = await database.connect()
        await locker.execute("begin; lock table queuety.workers; select pg_sleep(3); commit")
        await locker.close()
        latch.open()
        await app.result(job_id, timeout=30)
    assert latch.started == [job_id] and "locked the table of workers" in caplog.text


async def test_a_worker_keeps_its_lease_once_the_server_is_full(new_database):
    database = await new_database()
    admin, name = as_superuser(database), database.url.rpartition("/")[2]
    async with database.app(stale_timeout=3) as app, app.worker() as worker:
        await admin.sql(f"alter role {name} connection limit 0")
        (joined,) = await admin.sql("select id, seen_at from {workers}")

        async def is_renewed():
            return await admin.sql("select id, seen_at from {workers}") != [joined]

        await eventually(is_renewed)
        assert worker.id == joined[0]


async def test_a_worker_that_cannot_renew_its_lease_warns_and_stops_its_jobs(new_database, caplog):
    database = await new_database()
    admin, name = as_superuser(database), database.url.rpartition("/")[2]
    async with database.app(stale_timeout=1.5) as app, app.worker():
        latch = Latch(app)
        await latch.runs(job_id := await app.dispatch("latch"))
        await admin.sql(f"alter role {name} connection limit 0")
        await admin.sql(
            f"select pg_terminate_backend(pid) from pg_stat_activity where usename = '{name}'"
        )
        await latch.runs()
        assert "cannot renew its lease" in caplog.text and "stops its jobs" in caplog.text
        await admin.sql(f"alter role {name} connection limit -1")
        latch.open()
        job = await reaches(app, job_id, "completed")
        assert (job.attempts, job.errors) == (1, [])


@pytest.mark.slow
async def test_recovery_does_not_depend_on_idle_session_timeout(new_database, tmp_path):
    database = await new_database("idle_session_timeout = '100ms'")
    with Fleet(database, tmp_path) as fleet:
        async with database.app() as app:
            victim = await fleet.worker(stale_timeout=2)
            job_id = await app.dispatch("work", {"gate": "go"})
            await fleet.journal.shows("start")
            heir = await fleet.worker(stale_timeout=2)
            victim.kill()
            victim.wait()
            fleet.open_gate("go")
            assert await app.result(job_id, timeout=30) == heir.pid
    assert "cannot renew" not in fleet.output


@pytest.mark.slow
async def test_a_dispatch_that_times_out_leaves_no_session_behind(new_database):
    database = await new_database()
    waiting = "select from pg_stat_activity where wait_event_type = 'Lock'"
    async with database.app(pool_size=2, stale_timeout=9) as app:
        locker = await database.connect()
        async with locker.transaction():
            await locker.execute("lock table queuety.jobs")
            for _ in range(2):
                with pytest.raises(StorageUnavailable, match="no answer"):
                    await app.dispatch("work")
                assert await database.sql(waiting) == []
        await locker.close()
        assert await counts(app) == {}
