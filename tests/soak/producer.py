"""One of the soak's producers: python -m tests.soak.producer NUMBER JOBS RATE SEED

It notes each id in the journal once it has been returned, so its successor carries on from there.
"""

import asyncio
import os
import random
import sqlite3
import sys
import time
from contextlib import suppress

import asyncpg

from queuety_async import InvalidState, StorageUnavailable
from tests.soak import jobs
from tests.soak.jobs import app, journal
from tests.soak.rules import COLLECT_SIZE
from tests.support.queues import Database

CONNECTION_ERRORS = (
    OSError,
    sqlite3.Error,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)
DELAY = 0.5
ROUND = 625  # jobs, roughly
ROUNDS_AT_ONCE = 4

# How many of each class a round has.
CLASSES = {
    jobs.Keyed: 200,
    jobs.Urgent: 20,
    jobs.Flaky: 6,
    jobs.Grouped: 6,
    jobs.Transfer: 6,
    jobs.Sleepy: 2,
    jobs.Hopeless: 2,
    jobs.Exclusive: 2,
    jobs.Perishable: 2,
    jobs.Reporting: 1,
    jobs.Hanging: 1,
    jobs.Survey: 1,
}


class Producer:
    def __init__(self, number, seed):
        self.number = number
        self.sent = sum(len(entry.ids) for entry in journal.entries("sent", producer=number))
        self._random = random.Random(f"{seed} {number} {self.sent}")
        url = app.settings.database_url
        self._database = Database("sqlite" if url.startswith("sqlite") else "postgres", url)

    async def round(self):
        """A part that is refused is noted and not sent again."""
        parts = [self.batch, self.delayed, self.unique, self.chain, self.dependants]
        parts += [self.cancelled, self.in_transaction, *[self.single] * 10]
        parts += [self.ordered, self.fair, self.merged, self.idempotent]
        await asyncio.gather(*map(self._attempt, parts))

    async def batch(self):
        items = [kind(self._key()) for kind, count in CLASSES.items() for _ in range(count)]
        items += [app.dispatch("plain") for _ in range(300)]
        items += [app.dispatch("plain", {"sleep": self._random.random()}) for _ in range(10)]
        items += [app.dispatch("thread") for _ in range(4)]
        items += [app.dispatch("plain").rate_limit(100, 1, key="provider") for _ in range(4)]
        items += [app.dispatch("plain").on_queue("heavy").cost_units(n) for n in (1, 5, 20)]
        self._random.shuffle(items)
        self._note(await app.batch(items))

    async def single(self):
        job = app.dispatch("plain").with_priority(self._random.randrange(4))
        self._note([await job.with_meta(producer=str(self.number))])

    async def delayed(self):
        due = time.time() + DELAY
        self._note(await app.batch(app.dispatch("plain").delay(DELAY) for _ in range(5)), due=due)

    async def unique(self):
        key = self._key()
        twins = [jobs.Keyed.dispatch(key).delay(DELAY).unique() for _ in range(3)]
        self._note({*await app.batch(twins)}, unique=True)

    async def chain(self):
        links = [jobs.Keyed(self._key()), jobs.Flaky(self._key()), jobs.Hopeless(self._key())]
        self._note([await app.chain(links).catch(jobs.Caught).dispatch()], chain=True)

    async def dependants(self):
        self._note(parents := await app.batch([jobs.Flaky(self._key()), jobs.Keyed(self._key())]))
        self._note([await app.dispatch("plain").after(*parents)], after=parents)

    async def cancelled(self):
        job_id = await app.dispatch("plain", {"sleep": 0.2})
        self._note([job_id], cancels=True)
        await asyncio.sleep(self._random.random() / 50)
        with suppress(InvalidState):  # it has completed
            await app.cancel(job_id)

    async def in_transaction(self):
        connection = await self._database.connect()
        try:
            await self._begin(connection)
            commits = self._random.random() < 0.7
            job_id = await app.dispatch("plain", {"committed": commits}).using(connection)
            await connection.execute("commit" if commits else "rollback")
            self._note([job_id] if commits else [])
        finally:
            await connection.close()

    async def ordered(self):
        line = self._key()
        self._note(await app.batch(jobs.Ordered(self._key(), line) for _ in range(4)))
        self._note(await self._committed(app.batch([jobs.Ordered(self._key(), line)])))
        self._note([await jobs.Ordered.dispatch(self._key(), line)])

    async def fair(self):
        key = self._key()
        self._note(await app.batch(jobs.Shared(key, tenant) for tenant in "a" * 16 + "b" * 2))

    async def merged(self):
        document = self._key()
        for in_transaction in (False, True, False):
            items, version = [self._key() for _ in range(5)], self._key()
            collected = jobs.Collected.dispatch(items).collect("all", "items", COLLECT_SIZE, 0.3)
            both = app.batch([collected, jobs.Debounced.dispatch(version).debounce(document, 0.1)])
            await (self._committed(both) if in_transaction else both)
            journal.write("collected", items=items)
        journal.write("debounced", key=version)

    async def idempotent(self):
        key, ids = self._key(), set()
        for _ in range(2):
            ids.add(await jobs.Keyed.dispatch(key).unique(until="purged"))
            await asyncio.sleep(0.05)
        self._note(ids, unique=True)

    async def _committed(self, batch):
        connection = await self._database.connect()
        try:
            await self._begin(connection)
            ids = await batch.using(connection)
            await connection.execute("commit")
            return ids
        finally:
            await connection.close()

    async def _begin(self, connection):
        if self._database.backend == "postgres":
            return await connection.execute("begin")
        # SQLite's own waiting backs off to ten tries a second, which busy workers outrun.
        await connection.execute("pragma busy_timeout = 5")
        for _ in range(500):
            with suppress(sqlite3.OperationalError):
                return await connection.execute("begin immediate")
        raise TimeoutError

    async def _attempt(self, part):
        try:
            await part()
        except (StorageUnavailable, *CONNECTION_ERRORS):
            journal.write("refused")
            await asyncio.sleep(0.1)

    def _key(self):
        return self._random.getrandbits(48)

    def _note(self, ids, **promises):
        journal.write("sent", producer=self.number, ids=[*ids], **promises)
        self.sent += len(ids)


async def produce(number, count, rate, seed):
    producer, parent = Producer(number, seed), os.getppid()
    began, already = time.monotonic(), producer.sent
    while producer.sent < count and os.getppid() == parent:
        with suppress(StorageUnavailable):  # opening, in an outage
            async with app:
                while producer.sent < count and os.getppid() == parent:
                    # Several rounds together make up for the time that a fault has cost.
                    due = min(already + (time.monotonic() - began) * rate, count)
                    rounds = min(max(int(due - producer.sent) // ROUND, 1), ROUNDS_AT_ONCE)
                    await asyncio.gather(*(producer.round() for _ in range(rounds)))
                    await asyncio.sleep(began + (producer.sent - already) / rate - time.monotonic())
        await asyncio.sleep(0.1)


if __name__ == "__main__":
    asyncio.run(produce(*map(int, sys.argv[1:])))
