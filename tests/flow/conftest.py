from contextlib import asynccontextmanager

import pytest


@pytest.fixture
def ran(app):
    """The payloads of the jobs named "note", in the order in which they ran."""
    ran = []

    @app.handler("note")
    async def note(payload):
        ran.append(payload.get("n", payload))
        return payload

    return ran


@pytest.fixture
def transaction(database):
    """An application's transaction, which commits unless it is told not to."""

    @asynccontextmanager
    async def transaction(*, commits=True):
        connection = await database.connect()
        try:
            await connection.execute("begin")
            yield connection
            await connection.execute("commit" if commits else "rollback")
        finally:
            await connection.close()

    return transaction
