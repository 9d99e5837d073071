import pytest

from tests.support.needs import missing_program
from tests.support.postgres import ThrowawayPostgres, find_programs
from tests.support.processes import Fleet
from tests.support.queues import Database


@pytest.fixture
def fleet(database, tmp_path):
    with Fleet(database, tmp_path) as fleet:
        yield fleet


@pytest.fixture(scope="package")
def cluster():
    if find_programs() is None:
        missing_program("tests that restart Postgres need its server: `apt install postgresql`")
    with ThrowawayPostgres({"fsync": "off"}) as server:
        yield server


@pytest.fixture
def server(cluster):
    """A Postgres that the test may stop, since no other test is using it."""
    cluster.start()
    return cluster


@pytest.fixture
async def own_postgres(server):
    database = Database("postgres", server.url)
    await database.sql("drop schema if exists queuety cascade")
    return database
