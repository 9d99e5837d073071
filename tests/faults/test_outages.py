"""A database that goes away and comes back."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from queuety_async import StorageUnavailable
from tests.support.processes import Fleet, exit_code, write_lock
from tests.support.queues import counts, eventually

pytestmark = pytest.mark.slow

LEASE = 2


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(
        "sqlite_database" if request.param == "sqlite" else "own_postgres"
    )


@pytest.fixture
def outage(request, database):
    """Postgres crashes, or another program takes SQLite's write lock."""
    server = request.getfixturevalue("server") if database.backend == "postgres" else None

    @asynccontextmanager
    async def down():
        if server is None:
            with write_lock(database):
                yield
        else:
            await asyncio.to_thread(server.stop, "immediate")
            yield
            await asyncio.to_thread(server.start)

    return down


@pytest.mark.parametrize("seconds", [0, 3 * LEASE], ids=["brief", "three leases"])
async def test_outcomes_are_kept_through_an_outage(app, fleet, outage, seconds):
    script = ("tests.support.worker_script", "--concurrency=6")
    await asyncio.gather(*(fleet.worker(*script, stale_timeout=LEASE) for _ in range(2)))
    leases = {worker.id for worker in await app.workers()}
    ending = await app.batch(app.dispatch("work", {"gate": "during"}) for _ in range(5))
    failing = await app.dispatch("work", {"gate": "during", "fail": 1})
    lasting = await app.batch(app.dispatch("work", {"gate": "after"}) for _ in range(6))
    await fleet.journal.shows("start", times=12)

    async with outage():
        fleet.open_gate("during")
        await fleet.journal.shows("end", times=6)
        await asyncio.sleep(seconds)

    for job_id in ending:
        await app.result(job_id, timeout=30)
    await asyncio.sleep(LEASE)  # by now each worker is judging the other again
    fleet.open_gate("after")
    for job_id in lasting:
        await app.result(job_id, timeout=30)
    assert [error.type for error in (await app.get(failing)).errors] == ["RuntimeError"]
    assert await counts(app) == {"completed": 11, "pending": 1}
    assert len(fleet.journal.entries("start")) == 12
    assert {worker.id for worker in await app.workers()} == leases


async def test_a_dispatch_in_an_outage_fails_and_says_that_nothing_was_stored(app, outage):
    async with outage():
        with pytest.raises(StorageUnavailable, match="nothing was stored"):
            await app.dispatch("work", {})
    await app.dispatch("work", {})
    assert await counts(app) == {"pending": 1}


async def test_a_worker_stopped_in_an_outage_exits_and_its_job_is_recovered(app, fleet, outage):
    worker = await fleet.worker(stale_timeout=LEASE, shutdown_grace=0)
    job_id = await app.dispatch("work", {"gate": "go"})
    await fleet.journal.shows("start")

    async with outage():
        worker.terminate()
        assert await exit_code(worker) == 0

    assert "could not sign off" in fleet.output
    fleet.open_gate("go")
    heir = await fleet.worker(stale_timeout=LEASE)
    assert await app.result(job_id, timeout=30) == heir.pid


async def test_listening_resumes_after_each_restart(own_postgres, server, tmp_path):
    async def listeners():
        idle_between_pings = "select from pg_stat_activity where query in ('select', 'LISTEN')"
        return await own_postgres.sql(idle_between_pings)

    with Fleet(own_postgres, tmp_path) as fleet:
        worker = await fleet.worker(poll_interval=60)
        for mode in ("fast", "immediate"):
            fleet.freeze(worker)
            await asyncio.to_thread(server.restart, mode)
            async with own_postgres.app() as app:
                unheard = await app.dispatch("work", {})
                fleet.thaw(worker)
                assert await app.result(unheard, timeout=10) == worker.pid
                await eventually(listeners)
                for _ in range(3):
                    assert await app.result(await app.dispatch("work", {}), timeout=5)


async def test_a_postgres_that_will_not_write_is_a_clear_error(own_postgres):
    async with own_postgres.app() as app:
        job_id = await app.dispatch("work", {})
    admin = await own_postgres.connect()
    await admin.execute("alter database postgres set default_transaction_read_only = on")
    try:
        async with app:
            with pytest.raises(StorageUnavailable, match=r"read-only.*nothing was stored"):
                await app.dispatch("work", {})
            assert [job.id for job in await app.jobs()] == [job_id]
    finally:
        await admin.execute("alter database postgres reset default_transaction_read_only")
        await admin.close()
