import asyncio
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from queuety_async import JobStatus, SchemaError
from queuety_async.storage.backends import storage_for
from tests.storage.released import sample
from tests.support.queues import counts

RELEASED = Path(sample.__file__).parent
VERSIONS = sorted(int(file.name.partition(".")[0]) for file in RELEASED.glob("*.sqlite.sql"))


async def run_script(database, script):
    if database.backend == "sqlite":
        with closing(sqlite3.connect(database.url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(script)
    else:
        connection = await database.connect()
        try:
            await connection.execute(script.replace(sample.SCHEMA, database.schema))
        finally:
            await connection.close()


async def restore(database, version, seconds_later=3600):
    await run_script(database, (RELEASED / f"{version:04}.{database.backend}.sql").read_text())
    shift = sample.WRITTEN_AT + seconds_later - time.time()
    clock = (
        "{state} set clock_shift" if database.backend == "sqlite" else "{clock_shift} set seconds"
    )
    await database.sql(f"update {clock} = {shift}")


async def layout(database):
    if database.backend == "sqlite":
        return await database.sql("select name, sql from sqlite_schema order by name")
    rows = await database.sql(f"""
        select concat_ws(' ', table_name, column_name, data_type, column_default, is_nullable)
        from information_schema.columns where table_schema = '{database.schema}'
        union all select indexdef from pg_indexes where schemaname = '{database.schema}'
        union all select pg_get_functiondef(oid) from pg_proc
        where pronamespace = '{database.schema}'::regnamespace""")
    return sorted(text.replace('"', "") for (text,) in rows)


def test_the_present_schema_has_a_stored_sample(database):
    assert list(range(1, len(database.app().migration_sql()) + 1)) == VERSIONS


@pytest.mark.parametrize("version", VERSIONS)
async def test_a_released_database_opens_whole_and_its_jobs_finish(database, version):
    await restore(database, version)
    app = database.app(retention_days=36500)
    sample.register(app)
    async with app:
        assert await counts(app) == sample.COUNTS
        assert [job.result for job in await app.jobs(status="completed")] == [2, 1]
        (buried,) = await app.jobs(status="buried")
        assert [error.type for error in buried.errors] == ["Bury"]

        (workflow,) = await app.jobs(handler="sample.approval")
        await app.signal(workflow.id, "approve", "yes")
        await app.resume("paused")
        await app.flush()
        assert await app.result(workflow.id) == [2, "yes"]
        stats = await app.stats()
        assert stats[JobStatus.PENDING] == stats[JobStatus.PROCESSING] == 0
        assert sum(stats.values()) == sum(sample.COUNTS.values())
        assert await app.dispatch("sample.echo", {"n": 0}) > sum(stats.values())


@pytest.mark.parametrize("version", VERSIONS)
async def test_a_migrated_schema_equals_a_fresh_one(database, version, tmp_path):
    await restore(database, version)
    await database.app().migrate()
    migrated = await layout(database)
    if database.backend == "sqlite":
        database.url = f"sqlite:///{tmp_path / 'fresh.db'}"
    else:
        await database.sql(f"drop schema {database.schema} cascade")
    await database.app().migrate()
    assert migrated == await layout(database)


async def test_concurrent_starts_apply_each_migration_once(database):
    applied = await asyncio.gather(*(database.app().migrate() for _ in range(6)))
    assert sum(applied) == len(database.app().migration_sql())


async def test_a_later_migration_is_applied_on_top(database, monkeypatch):
    async with database.app() as app:
        job_id = await app.dispatch("kept")
    backend, table = type(storage_for(app.settings)), database.table("migrations")
    scripts = app.migration_sql()
    scripts.append(f"insert into {table} (version) values ({len(scripts) + 1});\n")
    monkeypatch.setattr(backend, "migrations", lambda self: scripts)

    with pytest.raises(SchemaError, match="queuety-async migrate"):
        await database.app(auto_migrate=False).__aenter__()
    assert await database.app(auto_migrate=False).migrate() == 1
    async with database.app(auto_migrate=False) as app:
        assert (await app.get(job_id)).handler == "kept"


@pytest.mark.parametrize("auto_migrate", [True, False])
async def test_a_schema_too_new_for_the_code_is_refused(database, auto_migrate):
    await database.app().migrate()
    await database.sql("insert into {migrations} (version) values (999)")
    with pytest.raises(SchemaError, match=r"version 999.*upgrade"):
        await database.app(auto_migrate=auto_migrate).__aenter__()


async def test_an_additive_migration_does_not_stop_older_code(database):
    async with database.app() as app:
        version = len(app.migration_sql())
        values = f"({version + 1}, {version})"
        await database.sql(
            f"insert into {{migrations}} (version, oldest_supported) values {values}"
        )
    async with database.app() as older:
        older.register("work", lambda payload: None)
        await older.dispatch("work")
        assert await older.flush() == 1


async def test_migrating_is_refused_while_a_worker_of_version_1_holds_a_lease(database):
    await restore(database, 1, seconds_later=0)
    with pytest.raises(SchemaError, match="stop process 1 on gone"):
        await database.app().migrate()
    with pytest.raises(Exception, match="stop"):
        await run_script(database, database.app().migration_sql()[1])
    assert await database.sql("select max(version) from {migrations}") == [(1,)]


async def test_a_worker_of_version_1_that_comes_back_has_no_lease_and_gets_none(database):
    await restore(database, 1)
    await database.app().migrate()
    assert await database.sql("select id from {workers} where id = 1") == []
    columns = "id, epoch, host, pid, started_at, seen_at, expires_at, manifest"
    with pytest.raises(Exception, match="upgrade"):
        await database.sql(f"insert into {{workers}} ({columns}) values (2, 0, '', 1, 0, 0, 0, '')")


async def test_the_units_in_use_at_a_migration_stay_counted(database):
    await restore(database, 1)
    ((job_id,),) = await database.sql("select id from {jobs} where status = 'processing'")
    await database.sql(f"update {{jobs}} set gated = true, watched = true where id = {job_id}")
    await database.sql(f"insert into {{holds}} values ('group:one', 1, 1, {job_id}, null)")
    await database.sql("insert into {holds} values ('rate:60:api', 3, 5, null, 5e9)")
    async with database.app() as app:
        shown = [(one.used, one.capacity, one.held_jobs) for one in await app.limits()]
        assert shown == [(1, 1, 2), (3, 5, 0)]
        await app.recover()
        assert [one.used for one in await app.limits()] == [0, 3]
