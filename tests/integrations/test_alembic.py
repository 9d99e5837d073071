"""The recipe in the docs, run by Alembic in a project made from its async template."""

import re
import secrets
from dataclasses import replace

import pytest

from tests.support.processes import ROOT
from tests.support.queues import Database
from tests.support.scripts import python

RECIPE = (ROOT / "docs/deployment.md").read_text().partition("## Alembic")[2]
CONFIGURE, REVISION = re.findall(r"```python\n(.*?)```", RECIPE, re.DOTALL)[:2]


@pytest.fixture(params=["sqlite", "own schema", "public schema"])
async def database(request, sqlite_database):
    if request.param == "sqlite":
        yield sqlite_database
        return
    admin, name = (
        Database("postgres", request.getfixturevalue("postgres_url")),
        secrets.token_hex(6),
    )
    await admin.sql(f"create database test_{name}")
    schema = "public" if request.param == "public schema" else "queuety"
    yield replace(admin, url=f"{admin.url.rpartition('/')[0]}/test_{name}", schema=schema)
    await admin.sql(f"drop database test_{name} with (force)")


@pytest.fixture
def alembic(database, tmp_path):
    def run(*arguments):
        return python("-m", "alembic", *arguments, cwd=tmp_path, env=database.env)

    run("init", "--template", "async", "migrations")
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/jobs.py").write_text("from queuety_async import Queuety\napp = Queuety()\n")
    url = database.url.replace("sqlite:", "sqlite+aiosqlite:").replace("ql:", "ql+asyncpg:")
    ini, env = tmp_path / "alembic.ini", tmp_path / "migrations/env.py"
    ini.write_text(re.sub(r"(?m)^sqlalchemy.url = .*", f"sqlalchemy.url = {url}", ini.read_text()))
    models = "import sqlalchemy\ntarget_metadata = sqlalchemy.MetaData()"
    text = env.read_text().replace("target_metadata = None", models)
    env.write_text(
        text.replace(
            "async def run_async_migrations", f"{CONFIGURE}\nasync def run_async_migrations"
        )
    )
    revision = f"revision, down_revision = 'one', None\n{REVISION}"
    (tmp_path / "migrations/versions/one.py").write_text(revision)
    return run


@pytest.mark.parametrize("was_there", [False, True], ids=["new", "made by the app"])
async def test_alembic_makes_the_queue_and_then_leaves_it_alone(
    database, alembic, tmp_path, was_there
):
    if was_there:
        await database.app().migrate()
    alembic("upgrade", "head")
    async with database.app(auto_migrate=False) as app:
        app.register("one", lambda payload: 1, concurrency_limit=1)
        await app.dispatch("one")
        assert await app.flush() == 1
    await database.sql("create table leftovers (id integer)")
    alembic("revision", "--autogenerate", "--rev-id", "two")
    (generated,) = (tmp_path / "migrations/versions").glob("two*.py")
    assert re.findall(r"op\.drop_\w+\('(\w+)", generated.read_text()) == ["leftovers"]


async def test_the_sql_that_alembic_prints_makes_the_queue(database, alembic):
    script, connection = alembic("upgrade", "head", "--sql"), await database.connect()
    await getattr(connection, "executescript", connection.execute)(script)
    await connection.close()
    async with database.app(auto_migrate=False) as app:
        assert await app.dispatch("one")
