import pytest

from tests.dashboard.visiting import visitor


@pytest.fixture
async def client(app):
    """A visitor who is let in, on both backends."""
    async with visitor(app) as client:
        yield client


@pytest.fixture
async def sqlite_app(sqlite_database):
    """For behaviour that no backend has a part in."""
    async with sqlite_database.app() as app:
        yield app
