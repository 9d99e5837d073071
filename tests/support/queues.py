"""A database for one test, and ways to wait on it."""

import asyncio
import inspect
from dataclasses import dataclass

import aiosqlite
import asyncpg

from queuety_async import Queuety

PATIENCE = 30


@dataclass
class Database:
    backend: str
    url: str
    schema: str = "queuety"

    def app(self, **settings):
        return Queuety(self.url, schema=self.schema, **settings)

    @property
    def env(self):
        """What another process needs in its environment to find this queue."""
        return {"QUEUETY_DATABASE_URL": self.url, "QUEUETY_SCHEMA": self.schema}

    def table(self, name):
        return f"queuety_{name}" if self.backend == "sqlite" else f"{self.schema}.{name}"

    async def connect(self):
        """A connection of the driver's, as an application would have one."""
        if self.backend == "sqlite":
            return await aiosqlite.connect(self.url.removeprefix("sqlite:///"))
        return await asyncpg.connect(self.url)

    async def sql(self, statement):
        """Run and commit one statement, in which {jobs} and the like stand for our tables."""
        connection = await self.connect()
        try:
            statement = statement.format_map(_Tables(self))
            if self.backend == "postgres":
                return [tuple(row) for row in await connection.fetch(statement)]
            rows = await connection.execute_fetchall(statement)
            await connection.commit()
            return rows
        finally:
            await connection.close()


@dataclass
class _Tables:
    database: Database

    def __getitem__(self, name):
        return self.database.table(name)


async def advance(app, seconds):
    """Move the database's clock, for every process that uses it."""
    await app._runtime.database.storage.advance(seconds)


async def eventually(check, patience=PATIENCE):
    """The first true answer of `check`, for conditions that nothing signals."""
    async with asyncio.timeout(patience):
        while True:
            answer = check()
            if answer := await answer if inspect.isawaitable(answer) else answer:
                return answer
            await asyncio.sleep(0.01)


async def reaches(app, job_id, status):
    """The job's record, once it has this status."""

    async def record():
        job = await app.get(job_id)
        return job if job.status == status else None

    return await eventually(record)


async def counts(app, queue=None):
    """The statuses that have jobs."""
    return {str(status): n for status, n in (await app.stats(queue)).items() if n}
