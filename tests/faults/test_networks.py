"""What stands between a worker and Postgres: links that fall silent, lost replies, a pooler."""

import asyncio
from dataclasses import dataclass

import pytest

from queuety_async import Job, JobFailed, StorageUnavailable, Workflow, current_job
from tests.support.needs import missing_program
from tests.support.pgbouncer import PGBOUNCER, pgbouncer
from tests.support.processes import Fleet
from tests.support.proxy import Proxy
from tests.support.queues import Database, counts, reaches

pytestmark = pytest.mark.slow

SCRIPT = "tests.support.worker_script"


@pytest.fixture
def database(own_postgres):
    return own_postgres


@pytest.fixture
async def proxy(server):
    async with Proxy(server.port) as proxy:
        yield proxy


async def test_claims_heartbeats_and_schedules_outlive_silent_links(app, fleet, proxy):
    settings = {"database_url": proxy.url, "stale_timeout": 4, "poll_interval": 60}
    worker = await fleet.worker(SCRIPT, "--tick=1", **settings)
    running = await app.dispatch("work", {"gate": "go"})
    await fleet.journal.shows("start", handler="tick", times=2)

    # This one would take the job away, were the lease to lapse.
    async with fleet.database.app(stale_timeout=1).worker("elsewhere"):
        proxy.silence()
        ticks = len(fleet.journal.entries("start", handler="tick"))

        await app.result(await app.dispatch("work", {}), timeout=30)
        await fleet.journal.shows("start", handler="tick", times=ticks + 3)

    fleet.open_gate("go")
    assert await app.result(running, timeout=30) == worker.pid
    assert len(fleet.journal.entries("start", job=running)) == 1


async def test_a_worker_that_is_cut_off_loses_its_job_and_then_works_on(app, fleet, proxy):
    cut_off = await fleet.worker(database_url=proxy.url, stale_timeout=2)
    job_id = await app.dispatch("work", {"gate": "go"})
    await fleet.journal.shows("start")
    heir = await fleet.worker(SCRIPT, "--concurrency=1", stale_timeout=2)

    proxy.silence(new_links_too=True)
    await fleet.journal.shows("start", pid=heir.pid)
    proxy.accept_new_links()

    await fleet.journal.shows("cancelled", pid=cut_off.pid)
    assert await app.result(await app.dispatch("work", {}), timeout=30) == cut_off.pid
    fleet.open_gate("go")
    assert await app.result(job_id, timeout=30) == heir.pid


async def test_a_dispatch_on_a_silent_link_says_that_it_may_have_been_stored(proxy, database):
    async with Database("postgres", proxy.url).app(stale_timeout=2) as app:
        await app.dispatch("work", {})
        proxy.silence()
        with pytest.raises(StorageUnavailable, match="may have been stored"):
            await app.dispatch("work", {})


@pytest.mark.parametrize("limited", [False, True], ids=["plain", "limited"])
async def test_jobs_whose_claim_was_never_answered_run_once(app, fleet, proxy, limited):
    await fleet.worker(database_url=proxy.url, poll_interval=60)
    proxy.lose_reply_with(b"a needle")
    jobs = [app.dispatch("work", {"note": "a needle"}) for _ in range(10)]

    ids = await app.batch(job.concurrency_group("few", 3) if limited else job for job in jobs)

    await asyncio.wait_for(proxy.reply_lost.wait(), 30)
    for job_id in ids:
        assert (await reaches(app, job_id, "completed")).attempts == 1
    assert len(fleet.journal.entries("start")) == 10


async def test_commits_whose_replies_are_lost_are_safe_to_repeat(app, fleet, proxy):
    await fleet.worker(database_url=proxy.url, retry_backoff=0)
    ids = await app.batch(
        app.dispatch("work", {"fail": 1, "sleep": 0.02}).concurrency_group("few", 2)
        for _ in range(30)
    )

    for _ in range(15):
        proxy.lose_reply_with(b"COMMIT")
        await asyncio.wait_for(proxy.reply_lost.wait(), 30)

    for job_id in ids:
        job = await reaches(app, job_id, "completed")
        assert (job.attempts, len(job.errors)) == (2, 1)
    assert len(fleet.journal.entries("start")) == 60


@dataclass
class Deposit(Job):
    amount: int

    async def handle(self) -> int:
        async with current_job().transaction() as connection:
            await connection.execute("insert into queuety.deposits values ($1)", self.amount)
        return self.amount


@dataclass
class Collect(Workflow):
    async def handle(self) -> int:
        return sum(await self.run_all([Deposit(amount) for amount in range(10)]))


async def test_everything_works_through_pgbouncer(database, server, tmp_path):
    if PGBOUNCER is None:
        missing_program("this test needs PgBouncer: `apt install pgbouncer`")
    with pgbouncer(server.port, tmp_path) as url:
        pooled = Database("postgres", url)
        with Fleet(pooled, tmp_path) as fleet:
            settings = {"poll_interval": 0.2, "retry_backoff": 0}
            await asyncio.gather(*(fleet.worker(SCRIPT, "--tick=1", **settings) for _ in range(2)))
            async with pooled.app(**settings) as app:
                await database.sql("create table queuety.deposits (amount integer)")
                jobs = [app.dispatch("work", {"fail": n % 2}) for n in range(100)]
                ids = await asyncio.gather(*jobs)
                ids += await app.batch(
                    app.dispatch("work", {}).concurrency_group("few", 2).rate_limit(5, 0.2)
                    for _ in range(10)
                )
                ids.append(await app.dispatch("work", {}).after(*ids).delay(0.1))
                connection = await pooled.connect()
                async with connection.transaction():
                    ids.append(await app.dispatch("work", {"n": 1}).unique().using(connection))
                await connection.close()
                for job_id in ids:
                    await app.result(job_id, timeout=30)

                stuck = await app.dispatch("work", {"gate": "never"})
                await fleet.journal.shows("start", job=stuck)
                await app.cancel(stuck)
                await fleet.journal.shows("cancelled", job=stuck)
                with pytest.raises(JobFailed):
                    await app.result(stuck, timeout=30)

                async with app.worker():
                    assert await app.result(await app.dispatch(Collect()), timeout=30) == 45
                assert await database.sql("select sum(amount) from queuety.deposits") == [(45,)]
                await fleet.journal.shows("start", handler="tick")
                assert "buried" not in await counts(app)
            assert "will try again" not in fleet.output
