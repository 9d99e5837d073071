"""SQLite as applications use it."""

import asyncio
import os

import pytest
from sqlalchemy import event
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

from queuety_async import StorageUnavailable
from queuety_sqlite import connection
from queuety_sqlite.checkpoints import has_wal_reset_bug
from tests.support.latches import noop
from tests.support.processes import write_lock
from tests.support.queues import counts


@pytest.fixture
def database(sqlite_database):
    return sqlite_database


async def test_dispatches_after_a_deferred_begin_wait_for_the_lock(app, database):
    engine = create_async_engine(database.url.replace("sqlite", "sqlite+aiosqlite", 1))
    event.listen(engine.sync_engine, "connect", lambda c, _: setattr(c, "isolation_level", None))
    event.listen(engine.sync_engine, "begin", lambda c: c.exec_driver_sql("BEGIN"))

    async def produce():
        for _ in range(25):
            async with async_sessionmaker(engine).begin() as session:
                await app.dispatch("noop").using(session)

    app.register("noop", noop)
    async with app.worker():
        await asyncio.gather(*(produce() for _ in range(4)))
    await engine.dispose()
    assert sum((await counts(app)).values()) == 100


async def test_commits_are_flushed_past_the_drives_cache(app):
    async with app._runtime.database.storage.begin() as ours:
        assert await ours.execute_fetchall("select * from pragma_synchronous") == [(2,)]
        assert await ours.execute_fetchall("pragma fullfsync") == [(1,)]


@pytest.mark.filterwarnings("error")
async def test_no_statement_draws_a_warning(app):
    app.register("noop", noop, concurrency_limit=1)
    await app.dispatch("noop").unique()
    assert await app.flush() == 1


@pytest.mark.parametrize(
    ("version", "has_it"),
    [
        ((3, 40, 1), True),
        ((3, 44, 6), False),
        ((3, 50, 6), True),
        ((3, 51, 2), True),
        ((3, 51, 3), False),
    ],
)
def test_the_versions_with_the_wal_reset_bug_are_known(version, has_it):
    assert has_wal_reset_bug(version) is has_it


async def test_on_those_versions_we_make_our_own_checkpoints(database, monkeypatch):
    monkeypatch.setattr(connection, "has_wal_reset_bug", lambda: True)
    async with database.app() as app:
        for _ in range(40):
            await app.dispatch("work", {"text": "x" * 500_000})
        assert os.path.getsize(f"{database.url.removeprefix('sqlite:///')}-wal") < 5_000_000
        async with app._runtime.database.storage.begin() as ours:
            assert await ours.execute_fetchall("pragma wal_autocheckpoint") == [(0,)]
    assert await database.sql("pragma integrity_check") == [("ok",)]


async def test_only_a_dispatch_is_advised_to_add_using(app, database, monkeypatch):
    monkeypatch.setattr(connection.Connection.call, "__defaults__", (0.01,))
    with write_lock(database):
        with pytest.raises(StorageUnavailable, match=r"write lock.*\.using"):
            await app.dispatch("work")
        with pytest.raises(StorageUnavailable, match="write lock") as refusal:
            await app.pause("default")
    assert ".using" not in str(refusal.value)
