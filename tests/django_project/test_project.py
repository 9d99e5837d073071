"""The example project, driven through `manage.py` on both databases."""

import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sqlalchemy import make_url

from tests.support.processes import ROOT
from tests.support.queues import eventually
from tests.support.scripts import python
from tests.support.servers import serving, terminate


@pytest.fixture
async def env(database, tmp_path):
    ignored = shutil.ignore_patterns("*.db*")
    shutil.copytree(ROOT / "examples/django_shop", tmp_path, dirs_exist_ok=True, ignore=ignored)
    shutil.copytree(Path(__file__).with_name("project"), tmp_path, dirs_exist_ok=True)
    if database.backend == "sqlite":
        yield {"PGDATABASE": ""}
        return
    url, name = make_url(database.url), f"test_{secrets.token_hex(6)}"
    await database.sql(f"create database {name}")
    login = {"PGHOST": url.host, "PGPORT": url.port, "PGUSER": url.username}
    login |= {"PGPASSWORD": url.password, "PGDATABASE": name}
    yield {variable: str(value) for variable, value in login.items() if value}
    await database.sql(f"drop database {name} with (force)")


@pytest.mark.parametrize(("suite", "processes"), [("shop", 1), ("probe", 1), ("probe", 2)])
def test_it_passes_under_django_s_test_runner(env, tmp_path, suite, processes):
    options = f"--settings={suite}.settings", f"--parallel={processes}"
    python("manage.py", "test", suite, *options, cwd=tmp_path, env=env)
    assert not list(tmp_path.glob("*.db*"))


async def test_an_order_goes_from_a_view_to_a_supervised_worker(env, tmp_path):
    def manage(*arguments):
        return python(tmp_path / "manage.py", *arguments, cwd=tmp_path.parent, env=env)

    async def is_confirmed():
        return (await client.get("/confirmations/1")).json() == {"status": "SUCCESSFUL"}

    manage("migrate")
    assert "No changes" in manage("makemigrations", "--check")
    command = [sys.executable, tmp_path / "manage.py", "queuety", "work", "--workers", "1"]
    with subprocess.Popen(command, cwd=tmp_path.parent, env=os.environ | env) as worker:
        try:
            server = "manage.py", "runserver", "--noreload"
            async with serving(*server, cwd=tmp_path, env=env) as (_, client):
                await client.post("/orders", data={"email": "ada@example.com"})
                await eventually(is_confirmed)
        finally:
            assert await terminate(worker) == 0
    assert "shop.tasks.confirm" in manage("queuety", "list", "--format", "json")
    assert "retry-buried" in manage("queuety")
