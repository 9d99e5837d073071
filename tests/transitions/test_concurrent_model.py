"""Several workers and an operator at once: no limit is passed, no job stranded, no deadlock.

Order holds, tenants take turns, and no collected item or debounced payload is lost.
Each seed fixes the jobs and the operator's actions, though not their timing.
"""

import asyncio
import itertools
import random
import re
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import pytest

from queuety_async import InvalidState, Job, JobNotFound, Snooze, Workflow, current_job
from queuety_async.middleware import Concurrency, RateLimited
from tests.support.queues import counts, eventually

LIMITS = {"a": 1, "b": 2, "c": 3, "d": 40, "e": 40, "f": 40}
RATE = 60
WORKERS = 4
SIZE = 7

numbers = itertools.count(1)


class Observed:
    def __init__(self):
        self.running, self.rated, self.faults = Counter(), 0, []
        self.first_starts = defaultdict(list)  # of each order key
        self.retried, self.items_sent, self.items_run, self.versions_run = set(), [], [], []
        self.tenants = []


seen = Observed()


@dataclass
class Work(Job):
    groups: list[str]
    rated: bool = False
    ending: str = "complete"
    line: str | None = None
    backoff = 0
    tries = 2

    @property
    def order_key(self):
        return self.line

    @property
    def fair_key(self):
        return self.groups[0] if self.groups else None

    def middleware(self):
        rate = [RateLimited(RATE, 86400)] if self.rated else []
        return [*(Concurrency(group, LIMITS[group]) for group in self.groups), *rate]

    async def handle(self):
        job = current_job()
        if self.line and job.attempt + job.snoozes == 1:
            seen.first_starts[self.line].append(job.id)
        held = [job.id, *self.groups, *filter(None, [self.line])]
        seen.running.update(held)
        seen.rated += self.rated
        seen.faults += [key for key, n in seen.running.items() if n > LIMITS.get(key, 1)]
        try:
            await asyncio.sleep(0.001)
        finally:
            seen.running.subtract(held)
        if self.ending == "bury" or (self.ending == "retry" and job.attempt == 1):
            raise ValueError
        if self.ending == "snooze" and not job.snoozes:
            raise Snooze(0)


@dataclass
class Merged(Job):
    items: list[int]
    rate_limit = (10_000, 60, "merged", 10)

    async def handle(self):
        await current_job().charge(len(self.items), key="merged")
        (seen.items_run if self.items[0] > 0 else seen.versions_run).append(self.items)


@dataclass
class Tenant(Job):
    name: str
    concurrency_limit = 2

    async def handle(self):
        seen.tenants.append(self.name)


@dataclass
class FanOut(Workflow):
    children: list[Work]
    max_cost_units = 1000

    async def handle(self):
        await self.run_all(self.children, return_exceptions=True)
        await self.run(Work([]))


def some_work(choose, *, rated=False):
    endings = ["complete"] * 5 + ["retry", "snooze", "bury"]
    return Work(choose.sample([*LIMITS], choose.randint(0, 3)), rated, choose.choice(endings))


async def act(app, database, choose, ids):
    def job():
        return app.dispatch(some_work(choose)).on_queue(choose.choice("xy"))

    async def dispatch_some():
        ids.extend(await app.batch([job().with_priority(choose.randint(0, 1)) for _ in range(12)]))

    async def dispatch_linked():
        ids.append(await app.chain([job() for _ in range(3)]))
        ids.append(await job().after(*choose.sample(ids[-20:], 2)))
        ids.append(await app.dispatch(FanOut([some_work(choose) for _ in range(6)])))

    async def dispatch_rated():
        ids.extend(await app.batch([some_work(choose, rated=True) for _ in range(6)]))

    async def sometimes_in_a_transaction(pending):
        if database.backend == "sqlite" or choose.random() < 0.5:
            return await pending
        connection = await database.connect()
        async with connection.transaction():
            answer = await pending.using(connection)
        await connection.close()
        return answer

    async def dispatch_ordered():
        jobs = [some_work(choose) for _ in range(6)]
        for work in jobs:
            work.line = f"{id(app)} {choose.randint(1, 3)}"
        pending = [app.dispatch(work).expires(choose.choice([0.01, 600, 600])) for work in jobs]
        ids.extend(await sometimes_in_a_transaction(app.batch(pending)))

    async def dispatch_merged():
        seen.items_sent += (items := [next(numbers) for _ in range(choose.randint(1, 9))])
        collected = app.dispatch(Merged(items)).collect("all", "items", SIZE, 0.05)
        last_version[:] = [-items[0]]
        debounced = app.dispatch(Merged(last_version)).debounce(id(app), 0.02)
        await sometimes_in_a_transaction(app.batch([collected, debounced]))

    async def retry(job_id):
        seen.retried.add(job_id)
        await app.retry(job_id)

    last_version = []
    await dispatch_some()
    for _ in range(150):
        recent = choose.choice(ids[-40:])
        actions = [dispatch_some, dispatch_linked, dispatch_rated, app.retry_buried]
        actions += [dispatch_ordered, dispatch_merged]
        actions += [lambda: app.set_limit("group:c", choose.choice([0, 1, None]))]
        actions += [lambda id=recent, do=do: do(id) for do in (app.cancel, retry, app.delete)]
        actions += [lambda: app.pause("y"), lambda: app.resume("y")]
        with suppress(InvalidState, JobNotFound):
            await choose.choice(actions)()
    await dispatch_merged()
    return last_version


async def deadlocks(database):
    if database.backend == "sqlite":
        return 0
    return (await database.sql("select sum(deadlocks) from pg_stat_database"))[0][0]


async def has_settled(app):
    """Whatever is left must have a reason that will not pass."""
    if (await counts(app)).get("processing"):
        return False
    # Explaining hundreds of jobs at each look would slow the workers, which share this loop.
    if any(limit.name.startswith("group:") for limit in await app.limits()):
        return False
    for job in await app.jobs(status="pending", limit=10_000):
        why = await app.explain(job.id)
        if first := re.search(r"starting with job (\d+)", why):
            assert int(first[1]) != job.id
            continue  # that job is buried, or is judged here itself
        if f"({RATE} of {RATE} in use" not in why and "its dependency" not in why:
            return False
        if "its dependency" in why and not ("is buried" in why or "is pending" in why):
            return False
    return True


@pytest.mark.parametrize("seed", [1, 2])
async def test_limits_hold_and_every_job_ends(app, database, seed):
    seen.__init__()
    if database.backend == "postgres":  # so that the server finds a deadlock before we give up
        database.url += "?deadlock_timeout=10ms"
    before = await deadlocks(database)
    async with AsyncExitStack() as workers:
        apps = [database.app() for _ in range(WORKERS)]
        for own in apps:
            await workers.enter_async_context(own.worker("*", concurrency=40))
        last_versions = await asyncio.gather(
            *(
                act(own, database, random.Random(f"{seed} {n}"), [])
                for n, own in enumerate(apps[:2])
            )
        )
        await app.resume("y")
        await app.set_limit("group:c", None)
        await app.batch(app.dispatch(Tenant(name)).fair(name) for name in "a" * 60 + "b" * 5)
        # Hundreds of jobs still have to pass through a group of one, a few commits each.
        await eventually(lambda: seen.faults or has_settled(app), patience=100)
    assert seen.faults == []
    assert seen.rated <= RATE
    for ids in seen.first_starts.values():
        assert (in_turn := [id for id in ids if id not in seen.retried]) == sorted(in_turn)
    assert sorted(n for items in seen.items_run for n in items) == sorted(seen.items_sent)
    assert max(map(len, seen.items_run)) <= SIZE
    assert all(version in seen.versions_run for version in last_versions)
    assert seen.tenants[:20].count("b") == 5
    assert [limit for limit in await app.limits() if "rate" not in limit.description] == []
    assert await deadlocks(database) == before
