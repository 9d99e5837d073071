import secrets

import pytest

from tests.support.needs import missing_program
from tests.support.postgres import ThrowawayPostgres, find_programs
from tests.support.queues import Database


@pytest.fixture(scope="package")
def server():
    if find_programs() is None:
        missing_program("tests that configure Postgres need its server: `apt install postgresql`")
    with ThrowawayPostgres({"fsync": "off", "wal_level": "logical"}) as server:
        yield server


@pytest.fixture
def new_database(server):
    """Makes a database and a role that owns it, both of the same name."""

    async def create(*defaults, options="", role=""):
        name, admin = f"test_{secrets.token_hex(6)}", Database("postgres", server.url)
        await admin.sql(f"create role {name} login {role}")
        await admin.sql(f"create database {name} owner {name} {options}")
        for default in defaults:
            await admin.sql(f"alter database {name} set {default}")
        return Database("postgres", f"postgresql://{name}@127.0.0.1:{server.port}/{name}")

    return create
