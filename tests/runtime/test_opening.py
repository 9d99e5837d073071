import asyncio
import gc
import weakref
from contextlib import asynccontextmanager

import pytest

from queuety_async import (
    ConfigurationError,
    InvalidState,
    Queuety,
    QueuetyError,
    SchemaError,
    current_job,
)
from tests.support.queues import PATIENCE, counts


async def test_making_an_app_touches_nothing_and_using_it_closed_says_how_to_open_it(tmp_path):
    app = Queuety(f"sqlite:///{tmp_path}/jobs.db")
    with pytest.raises(InvalidState, match="async with app"):
        await app.dispatch("work")
    assert list(tmp_path.iterdir()) == []


async def test_opening_without_a_url_shows_the_sqlite_spelling():
    with pytest.raises(ConfigurationError, match="sqlite:///"):
        await Queuety().__aenter__()


@pytest.mark.parametrize(
    ("url", "files"),
    [
        ("sqlite:///jobs.db", ["jobs.db"]),
        ("sqlite:///{folder}/my jobs.db", ["my jobs.db"]),
        ("sqlite+aiosqlite:///./jobs.db", ["jobs.db"]),
        ("sqlite:///:memory:", []),
    ],
)
async def test_each_sqlite_spelling_opens(url, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with Queuety(url.format(folder=tmp_path)) as app:
        await app.dispatch("work")
    assert [file.name for file in tmp_path.iterdir()] == files


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+asyncpg"])
async def test_each_postgres_spelling_opens(scheme, postgres_database):
    url = f"{scheme}://{postgres_database.url.partition('://')[2]}"
    async with Queuety(url, schema=postgres_database.schema) as app:
        assert await app.dispatch("work") == 1


@pytest.mark.parametrize("path", ["absent/jobs.db", "notes.txt", "."])
async def test_a_path_that_cannot_be_a_database_is_named(path, tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    with pytest.raises(QueuetyError, match=str(tmp_path)):
        await Queuety(f"sqlite:///{tmp_path}/{path}").__aenter__()


async def test_everything_in_a_shared_sqlite_file_is_prefixed(sqlite_database):
    async with sqlite_database.app():
        names = [name for (name,) in await sqlite_database.sql("select name from sqlite_master")]
    assert {name.partition("_")[0] for name in names} == {"queuety", "sqlite"}


async def test_opening_is_re_entrant_concurrent_and_repeatable(database):
    app = database.app()

    async def use():
        async with app:
            async with app:
                await app.dispatch("work")
            await app.dispatch("work")

    await asyncio.gather(use(), use(), use())
    await use()
    assert "closed" in repr(app)
    async with app:
        assert await counts(app) == {"pending": 8}


async def test_without_auto_migrate_the_error_names_the_command(database):
    app = database.app(auto_migrate=False)
    with pytest.raises(SchemaError, match="queuety-async migrate"):
        await app.__aenter__()
    assert await app.migrate() > 0
    async with app:
        await app.dispatch("work")


async def test_a_schema_that_is_too_new_is_refused(app, database):
    await database.sql("update {migrations} set version = version + 100")
    with pytest.raises(SchemaError, match="upgrade the package"):
        await database.app().__aenter__()


async def test_each_worker_enters_the_resources_once_round_all_its_jobs(database):
    events = []

    @asynccontextmanager
    async def resources():
        events.append("entered")
        yield "client"
        events.append("left")

    app = database.app(resources=resources)
    app.register("work", lambda payload: events.append(current_job().state))
    async with app:
        await app.batch([{"handler": "work"}] * 2)
        assert events == []
        await app.flush()
        async with app.worker():
            await app.result(await app.dispatch("work"))
    assert events == ["entered", "client", "client", "left", "entered", "client", "left"]


async def test_resources_that_fail_to_start_leave_the_app_closed(database):
    @asynccontextmanager
    async def resources():
        raise ConnectionError
        yield

    app = database.app(resources=resources)
    with pytest.raises(ConnectionError):
        await app.flush()
    assert "closed" in repr(app)


async def test_resources_that_are_not_a_function_giving_a_context_manager_are_refused():
    async def undecorated():
        yield

    for resources in (undecorated, asynccontextmanager(undecorated)(), {"client": 1}):
        with pytest.raises(ConfigurationError, match="resources"):
            await Queuety("sqlite:///:memory:", resources=resources).flush()


async def test_a_worker_that_nothing_refers_to_keeps_working(database):
    """As when a notebook's opening cell is run again."""
    app = database.app()
    app.register("work", lambda payload: "done")
    worker = weakref.ref(await app.worker().__aenter__())
    gc.collect()
    assert await app.result(await app.dispatch("work"), timeout=PATIENCE) == "done"
    await worker().__aexit__()
