"""An application's transaction through each driver that `using()` takes."""

import asyncio
import inspect
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import psycopg
import sqlalchemy
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

SYNC = ["driver", "autocommit", "connection", "session"]
ASYNC = ["async driver", "async session"]


class Producer:
    """Makes each call as its connection's own code would: awaited, or on one thread."""

    def __init__(self, is_sync):
        self.thread = ThreadPoolExecutor(1) if is_sync else None
        self.connection = None

    async def call(self, function, *arguments):
        if self.thread is not None:
            return await asyncio.wrap_future(self.thread.submit(function, *arguments))
        return await answer if inspect.isawaitable(answer := function(*arguments)) else answer

    async def send(self, job):
        job = job.using(self.connection)
        return await (job if self.thread is None else self.call(job.blocking))

    async def end(self, *, commit):
        await self.call(self.connection.commit if commit else self.connection.rollback)


@asynccontextmanager
async def producing(database, kind):
    producer, engine = Producer(kind in SYNC), None
    on_postgres, url = database.backend == "postgres", sqlalchemy.make_url(database.url)
    if kind == "async driver":
        connect = (
            psycopg.AsyncConnection.connect(database.url) if on_postgres else database.connect()
        )
        producer.connection = await connect
    elif kind == "async session":
        name = "postgresql+psycopg" if on_postgres else "sqlite+aiosqlite"
        producer.connection = AsyncSession(engine := create_async_engine(url.set(drivername=name)))
    elif kind in ("connection", "session"):
        name = "postgresql+psycopg" if on_postgres else "sqlite"
        engine = sqlalchemy.create_engine(url.set(drivername=name))
        producer.connection = (
            Session(engine) if kind == "session" else await producer.call(engine.connect)
        )
    elif on_postgres:
        options = {"autocommit": kind == "autocommit", "row_factory": dict_row}
        producer.connection = psycopg.connect(database.url, **options)
    else:
        options = {"autocommit": True} if kind == "autocommit" else {}
        producer.connection = await producer.call(lambda: sqlite3.connect(url.database, **options))
    try:
        yield producer
    finally:
        await producer.call(producer.connection.close)
        if engine is not None:
            await producer.call(engine.dispose)
        if producer.thread is not None:
            producer.thread.shutdown()
