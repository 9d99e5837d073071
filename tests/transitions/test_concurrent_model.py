"""Several workers and an operator at once: no limit is passed, no job stranded, no deadlock.

Each seed fixes the jobs and the operator's actions, though not their timing.
"""

import asyncio
import random
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

import pytest

from queuety_async import InvalidState, Job, JobNotFound, Snooze, Workflow, current_job
from queuety_async.middleware import Concurrency, RateLimited
from tests.support.queues import counts, eventually

LIMITS = {"a": 1, "b": 2, "c": 3, "d": 40, "e": 40, "f": 40}
RATE = 60
WORKERS = 4


class Observed:
    def __init__(self):
        self.running, self.rated, self.faults = Counter(), 0, []


seen = Observed()


@dataclass
class Work(Job):
    groups: list[str]
    rated: bool = False
    ending: str = "complete"
    backoff = 0
    tries = 2

    def middleware(self):
        rate = [RateLimited(RATE, 86400)] if self.rated else []
        return [*(Concurrency(group, LIMITS[group]) for group in self.groups), *rate]

    async def handle(self):
        job = current_job()
        seen.running.update([job.id, *self.groups])
        seen.rated += self.rated
        seen.faults += [key for key, n in seen.running.items() if n > LIMITS.get(key, 1)]
        try:
            await asyncio.sleep(0.001)
        finally:
            seen.running.subtract([job.id, *self.groups])
        if self.ending == "bury" or (self.ending == "retry" and job.attempt == 1):
            raise ValueError
        if self.ending == "snooze" and not job.snoozes:
            raise Snooze(0)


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


async def act(app, choose, ids):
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

    await dispatch_some()
    for _ in range(150):
        recent = choose.choice(ids[-40:])
        actions = [dispatch_some, dispatch_linked, dispatch_rated, app.retry_buried]
        actions += [lambda id=recent, do=do: do(id) for do in (app.cancel, app.retry, app.delete)]
        actions += [lambda: app.pause("y"), lambda: app.resume("y")]
        with suppress(InvalidState, JobNotFound):
            await choose.choice(actions)()


async def deadlocks(database):
    if database.backend == "sqlite":
        return 0
    return (await database.sql("select sum(deadlocks) from pg_stat_database"))[0][0]


async def has_settled(app):
    """Whatever is left must have a reason that will not pass."""
    if (await counts(app)).get("processing"):
        return False
    for job in await app.jobs(status="pending", limit=10_000):
        why = await app.explain(job.id)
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
        await asyncio.gather(
            *(act(own, random.Random(f"{seed} {n}"), []) for n, own in enumerate(apps[:2]))
        )
        await app.resume("y")
        await eventually(lambda: seen.faults or has_settled(app))
    assert seen.faults == []
    assert seen.rated <= RATE
    assert [limit for limit in await app.limits() if "rate" not in limit.description] == []
    assert await deadlocks(database) == before
