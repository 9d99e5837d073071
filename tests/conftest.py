import gc
import os
import secrets

import pytest

from tests.support.needs import missing_program
from tests.support.postgres import ThrowawayPostgres, find_programs
from tests.support.queues import Database

pytest.register_assert_rewrite("queuety_async.testing.conformance")

# Besides those that are marked one by one. Most tests here start a browser, a server or processes.
SLOW = (
    "tests/cli/work/",
    "tests/dashboard/browser/",
    "tests/dashboard/test_truth.py",
    "tests/deploys/test_names.py",
    "tests/django_project/",
    "tests/examples/",
    "tests/hosts/",
    "tests/integrations/test_alembic.py",
    "tests/integrations/test_lifespans.py",
    "tests/jobs/test_typing.py",
    "tests/transitions/test_concurrent_model.py",
    "tests/worker/test_child_processes.py",
)


# A test costs three times as much on Postgres. These folders lean most on a backend's own code, so
# their tests are quick on both. The others' Postgres halves are slow.
QUICK_ON_POSTGRES = tuple(
    f"tests/{folder}/"
    for folder in ("backends", "dispatch", "limits", "storage", "transitions", "worker")
)


def pytest_itemcollected(item):
    on_postgres = hasattr(item, "callspec") and item.callspec.params.get("database") == "postgres"
    if item.nodeid.startswith(SLOW) or (
        on_postgres and not item.nodeid.startswith(QUICK_ON_POSTGRES)
    ):
        item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through every imported module


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in os.environ:
        if name.startswith("QUEUETY_") and not name.startswith("QUEUETY_TEST_"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres_url():
    if url := os.environ.get("QUEUETY_TEST_POSTGRES_URL"):
        yield url
        return
    if find_programs() is None:
        missing_program(
            "the Postgres tests need its server: `apt install postgresql` or "
            "`brew install postgresql`, or set QUEUETY_TEST_POSTGRES_URL"
        )
    with ThrowawayPostgres({"fsync": "off", "max_connections": 200}) as server:
        yield server.url


@pytest.fixture
def sqlite_database(tmp_path):
    return Database("sqlite", f"sqlite:///{tmp_path / 'jobs.db'}")


@pytest.fixture
async def postgres_database(postgres_url):
    database = Database("postgres", postgres_url, f"test_{secrets.token_hex(6)}")
    yield database
    await database.sql(f"drop schema if exists {database.schema} cascade")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(f"{request.param}_database")


@pytest.fixture
async def app(database):
    """An open app, whose counts must agree with its rows when the test ends."""
    async with database.app() as app:
        yield app
        assert await app._runtime.database.read(lambda tx: tx.miscounts()) == []
