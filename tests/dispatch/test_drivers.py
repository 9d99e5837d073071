"""`using()` through psycopg, sqlite3 and SQLAlchemy, and dispatching from SQL."""

import asyncio
import sqlite3
import subprocess
from uuid import UUID

import pytest
import sqlalchemy
from pydantic import PostgresDsn

from queuety_async import InvalidJob, Priority, Queuety, QueuetyError
from queuety_async.inserts import intake
from tests.support.drivers import ASYNC, SYNC, producing
from tests.support.queues import advance, counts
from tests.support.scripts import run_script

AWKWARD = 'a "b" \\ {c}, %s $1 NULL \0 ✓'


@pytest.fixture
def ran(app):
    ran = []

    @app.handler("note")
    async def note(payload):
        ran.append(payload["n"])

    return ran


@pytest.mark.parametrize("kind", SYNC + ASYNC)
async def test_every_option_works_through_every_driver(app, database, ran, kind, monkeypatch):
    def note(n):
        return sender.dispatch("note", {"n": n})

    sender = database.app() if kind in SYNC else app  # it is never opened
    parent = await app.dispatch("note", {"n": "parent"})
    async with producing(database, kind) as producer:
        ids = [
            await producer.send(job)
            for job in [
                note(AWKWARD).with_meta(tenant=AWKWARD[:20]).with_priority("high").fair("f"),
                note("late").delay(50).expires(500).rate_limit(5, 60),
                note("child").after(parent),
                *(note("once").unique() for _ in range(2)),
                *(note(version).debounce("d", 5) for version in ("old", "new")),
                *(note([item]).collect("c", "n", 2, 5).ordered("k") for item in (1, 2)),
                sender.chain([note("first"), note("second")]),
                sender.batch(note("grouped").concurrency_group("g", 1) for _ in range(3)),
            ]
        ]
        monkeypatch.setattr(intake, "CHUNK_JOBS", 2)
        await producer.send(sender.batch(note("spooled") for _ in range(5)))
        await producer.end(commit=True)
    await advance(app, 60)
    await app.flush()
    expected = ["parent", AWKWARD, "late", "child", "once", "new", [1, 2], "first", "second"]
    assert sorted(map(str, ran)) == sorted(map(str, expected + ["grouped"] * 3 + ["spooled"] * 5))
    assert (await app.get(ids[0])).meta == {"tenant": AWKWARD[:20]}


@pytest.mark.parametrize("kind", [kind for kind in SYNC + ASYNC if kind != "autocommit"])
async def test_a_job_exists_only_if_its_transaction_commits(app, database, kind):
    async with producing(database, kind) as producer:
        for commit in (False, True):
            await producer.send(app.dispatch("note"))
            assert await counts(app) == {}
            await producer.end(commit=commit)
    assert await counts(app) == {"pending": 1}


@pytest.mark.parametrize("is_open", [False, True])
async def test_a_commit_wakes_an_idle_worker(database, is_open):
    async with database.app(poll_interval=3600) as app, app.worker():
        app.register("note", lambda payload: "heard")
        await app.result(await app.dispatch("note"))
        async with producing(database, "driver") as producer, database.app() as other:
            for _ in range(3):
                job_id = await producer.send(
                    (other if is_open else database.app()).dispatch("note")
                )
                await producer.end(commit=True)
                assert await app.result(job_id, timeout=30) == "heard"


def test_a_class_is_dispatched_with_no_open_app(sqlite_database, tmp_path):
    script = """
        import os, sqlite3, sys
        from queuety_async import Job, Queuety

        class Ping(Job):
            def handle(self): ...

        app = Queuety()
        with app:
            pass
        with sqlite3.connect(app.settings.database_url.removeprefix("sqlite:///")) as connection:
            print(Ping.dispatch().using(connection).blocking(), "psycopg" in sys.modules)
    """
    assert run_script(script, tmp_path, sqlite_database.env) == "1 False\n"


async def test_mistakes_are_named(app, database):
    async with producing(database, "driver") as producer:
        with pytest.raises(InvalidJob, match="a sync connection would stall"):
            await app.dispatch("note").using(producer.connection)
        elsewhere = Queuety(database.url + ".other" * (database.backend == "sqlite"), schema="none")
        with pytest.raises(QueuetyError, match=r"has no queue|is not to"):
            await producer.send(elsewhere.dispatch("note"))
    other = Queuety("postgresql://localhost/unused").dispatch("note")
    with pytest.raises(InvalidJob, match=r"the queue is in Postgres.*this is sqlite3\.Connection"):
        await asyncio.to_thread(other.using(sqlite3.connect(":memory:")).blocking)


@pytest.mark.parametrize("kind", ["session", "connection", "async session"])
async def test_under_testing_what_is_rolled_back_is_not_dispatched(postgres_database, kind):
    def once(n):
        return app.dispatch("note", {"n": n}).unique()

    app = Queuety()
    async with app.testing() as queue, producing(postgres_database, kind) as producer:
        await producer.send(once(1))
        await producer.end(commit=False)
        queue.assert_nothing_dispatched()
        await producer.send(once(1))
        for n, ending in ((2, "rollback"), (3, "commit")):
            savepoint = await producer.call(producer.connection.begin_nested)
            await producer.send(once(n))
            await producer.call(getattr(savepoint, ending))
        await producer.end(commit=True)
        await producer.send(once(4))
        await producer.end(commit=False)
        assert [job.payload["n"] for job in queue.dispatched] == [1, 3]
        assert await counts(app) == {"pending": 2}


def test_testing_works_in_a_sync_test():
    app = Queuety()
    app.register("double", lambda payload: payload["n"] * 2)
    with app.testing() as queue:
        job_id = app.dispatch("double", {"n": 2}).delay(60).blocking()
        queue.assert_dispatched("double", n=2)
        queue.advance(61).blocking()
        assert queue.flush().blocking() == 1 and app.result(job_id).blocking() == 4


async def test_urls_and_ids_are_taken_as_people_have_them(app):
    url = "postgresql://user:s%40cret@host:5432/shop"
    for given in (sqlalchemy.make_url(url), PostgresDsn(url)):
        assert Queuety(given).settings.database_url == url
    tenant = UUID(int=7)
    job = app.dispatch("note").with_meta(tenant=tenant, order=7)
    await job.concurrency_group(tenant, 1).rate_limit(5, 60, key=7)
    (found,) = await app.jobs(meta={"tenant": tenant, "order": 7})
    assert found.meta == {"tenant": str(tenant), "order": "7"}


def in_sql(database, **given):
    if database.backend == "sqlite":
        columns, values = ", ".join(given), ", ".join(given.values())
        return f"insert into queuety_dispatch ({columns}) values ({values})"
    return (
        f"select {database.schema}.dispatch({', '.join(f'{k} => {v}' for k, v in given.items())})"
    )


def shell(database, script):
    path = database.url.removeprefix("sqlite:///")
    psql = ["psql", "-X", "-v", "ON_ERROR_STOP=1", database.url]
    command = ["sqlite3", "-bail", "-cmd", ".timeout 5000", path] if path != database.url else psql
    return subprocess.run(command, input=f"{script};", capture_output=True, text=True)


async def test_the_shell_and_a_trigger_dispatch_and_wake_a_worker(database):
    prefix = database.table("")
    if database.backend == "sqlite":
        body = in_sql(database, handler="'note'", payload="json_object('n', new.id)")
        trigger = f"create trigger placed after insert on {prefix}orders begin {body}; end"
    else:
        body = in_sql(database, handler="'note'", payload="jsonb_build_object('n', new.id)")
        trigger = f"""create function {prefix}placed() returns trigger language plpgsql
            as $$ begin {body.replace("select", "perform")}; return new; end $$;
            create trigger placed after insert on {prefix}orders
            for each row execute function {prefix}placed()"""
    everything = in_sql(
        database,
        handler="'note'",
        payload="""\'{"n": 1.50}\'""",
        queue="'media'",
        priority="2",
        delay="60",
        meta="""\'{"tenant": "a", "order": 7}\'""",
    )
    async with database.app(poll_interval=3600) as app, app.worker():
        app.register("note", lambda payload: payload["n"])
        await app.result(await app.dispatch("note", {"n": 0}))
        script = f"create table {prefix}orders (id integer); {trigger}; {everything};"
        script += f"insert into {prefix}orders values (7)"
        assert (await asyncio.to_thread(shell, database, script)).stderr == ""
        assert await app.result(3, timeout=30) == 7
        (job,) = await app.jobs(meta={"order": 7})
        assert (job.queue, job.priority, job.payload) == ("media", Priority.HIGH, {"n": 1.5})
        assert round((job.available_at - job.created_at).total_seconds()) == 60
        assert await counts(app) == {"completed": 2, "pending": 1}


async def test_sql_refuses_bad_input_by_name(app, database):
    bad = {
        "handler": ["null", "''", "'a\tb'", f"'{'x' * 201}'"],
        "payload": ["'[1]'", "'7'"],
        "queue": ["'*'", "'a,b'", "' a'", "''"],
        "priority": ["4", "-1"],
        "delay": ["-1", "1e12"],
        "meta": ["'[]'", """\'{"a": [1]}\'""", """\'{"a": null}\'""", """\'{"": "a"}\'"""],
    }
    for name, values in bad.items():
        for value in values:
            statement = in_sql(database, **{"handler": "'note'", name: value})
            assert f"cannot dispatch: {name} m" in shell(database, statement).stderr, value
    assert "json" in shell(database, in_sql(database, handler="'a'", payload="'{'")).stderr.lower()
    assert shell(database, in_sql(database, handler="'note'")).returncode == 0
    assert [job.payload for job in await app.jobs()] == [{}]
