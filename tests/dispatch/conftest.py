from contextlib import AsyncExitStack
from dataclasses import dataclass

import pytest
from sqlalchemy import make_url, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine


@dataclass
class Client:
    """The application's own connection, of whichever library, with a transaction open."""

    connection: object
    transaction: object

    async def execute(self, statement):
        is_sqlalchemy = type(self.connection).__module__.startswith("sqlalchemy")
        await self.connection.execute(text(statement) if is_sqlalchemy else statement)

    async def commit(self):
        await self.transaction.commit()

    async def rollback(self):
        await self.transaction.rollback()


@pytest.fixture
async def engine(database):
    driver = "sqlite+aiosqlite" if database.backend == "sqlite" else "postgresql+asyncpg"
    engine = create_async_engine(make_url(database.url).set(drivername=driver))
    yield engine
    await engine.dispose()


@pytest.fixture
async def orders(app, database):
    """The name of a table of the application's."""
    await database.sql("create table {orders} (n integer)")
    return database.table("orders")


@pytest.fixture(params=["driver", "session", "connection"])
async def connect(request, app, database, engine):
    async def connect():
        if request.param == "session":
            connection = await exits.enter_async_context(AsyncSession(engine))
        elif request.param == "connection":
            connection = await exits.enter_async_context(engine.connect())
        else:
            connection = await database.connect()
            exits.push_async_callback(connection.close)
            if database.backend == "postgres":
                transaction = connection.transaction()
                await transaction.start()
                return Client(connection, transaction)
        return Client(connection, connection)

    async with AsyncExitStack() as exits:
        yield connect
