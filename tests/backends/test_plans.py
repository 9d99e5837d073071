"""The hot statements read few rows, whatever else is in the tables and the statistics say."""

import pytest

from queuety_async.admin.limits import limits
from queuety_async.storage.backends import storage_for
from queuety_async.storage.jobs import Admissions, Ending, GateUse, JobQuery, Start
from queuety_async.storage.records import Charge, Gate, Link, among, at_most
from queuety_async.storage.toolkit import CLAIMS_BETWEEN_SWEEPS
from queuety_async.testing.conformance.fixtures import WORKER, claim, enlist, job, twins

CROWD = 6000


async def hot_calls(storage):
    (parent,) = await storage.enqueue([job(fingerprint=-1, priority=3)])
    await twins(storage, [-2], "finished")
    claimed = (await storage.exchange({}, claim(10))).claimed
    await storage.enqueue([job(priority=3, gated=True)])
    reserved, *plain = (await storage.exchange({}, claim(10))).claimed
    done = {row.id: None for row in [*claimed[1:], *plain]}
    use = GateUse({reserved.id: 1}, 10**9, window=9000)
    await storage.exchange(done, claim(0), Admissions([Start(reserved.id, 3, None)], {"rate": use}))
    await storage.exchange({reserved.id: None}, claim(0, token=CLAIMS_BETWEEN_SWEEPS))

    await storage.enqueue([job(queue="fair", fair_key="new")])
    fair = (await storage.exchange({}, claim(3, queues=["fair"]))).claimed
    await storage.exchange({row.id: None for row in fair}, claim(0))

    async def unit_of_work(tx):
        await tx.firsts(["stuck", "none"])
        await tx.heads_in_turns([Gate("fair line")], {"fair line": 3})
        await tx.load(at_most("expires_at", 1), among("status", ["pending"]), limit=10)
        states = await tx.load(among("id", [parent]))
        await tx.due(10)
        await tx.held_by(WORKER)
        await tx.lock_or_create(Gate, ["gate 1", "rate"])
        await tx.expire_charges(["rate"], await tx.now(), 100)
        await tx.heads({"gate 1": 3})
        await tx.take(Link, among("needs_id", [parent]), among("broken", [0]), limit=100)
        await tx.save(states)
        await tx.now()
        await tx.archive([Ending(parent, "buried", 1, 3, 0, None, None)])

    async def look(tx):
        await tx.next_due()
        await limits(tx, None)
        await tx.gates_in_use("unfit:")
        await tx.ready_queues()
        await tx.summaries([parent])
        await tx.jobs(JobQuery(10))
        await tx.jobs(JobQuery(10, status="processing"))
        await tx.jobs(JobQuery(10, status="buried"))
        await tx.jobs(JobQuery(10, parent_id=parent))

    await storage.write(unit_of_work)
    await storage.read(look)


@pytest.fixture
async def crowded(database):
    """Analysed and planned while nearly empty, then filled: a queue after a quiet night."""
    storage = storage_for(database.app().settings)
    await storage.migrate()
    await enlist(storage)
    if database.backend == "postgres":
        for table in ("jobs", "history", "gates", "charges", "claims", "links"):
            await database.sql(f"alter table {{{table}}} set (autovacuum_enabled = off)")
            await database.sql(f"analyze {{{table}}}")
    for _ in range(6):
        await hot_calls(storage)
    done = await storage.enqueue([job(fingerprint=n) for n in range(CROWD)])
    endings = [Ending(job_id, "completed", 1, 3, 0, None, None) for job_id in done]
    await storage.write(lambda tx: tx.archive(endings))
    await storage.enqueue([job(stage="scheduled", delay=9000) for _ in range(CROWD)])
    await storage.enqueue([job(stage="parked", gate=f"gate {n % 4}") for n in range(CROWD)])
    await storage.enqueue([job(fingerprint=n) for n in range(CROWD)])
    await storage.enqueue([job(queue="fair", fair_key="hog") for _ in range(CROWD)])
    keys = ["hog", None, *map(str, range(CROWD))]
    parked = [
        job(stage="parked", gate="fair line", fair_key=key) for key in keys[:2] * CROWD + keys
    ]
    await storage.enqueue(parked)
    await storage.enqueue([job(stage="ordered", order_key="stuck", expires_in=9000)] * CROWD)
    await storage.write(lambda tx: tx.put([Charge("rate", 1, 5e9)] * CROWD))
    await storage.write(lambda tx: tx.put([Link(-n, -n) for n in range(CROWD)]))
    await hot_calls(storage)
    yield storage
    await storage.close()


async def postgres_rows_read(database, storage):
    async def publish(pool):
        # The statistics of a session are published when it asks, or at once when it ends.
        for session in pool._idle:
            await session.script("select pg_stat_force_next_flush()")
            await session.script("select")

    async def rows_read():
        await publish(storage._pool)
        await storage._thread.run(publish(storage._thread_pool))
        ((rows,),) = await database.sql(
            "select sum(pg_stat_get_tuples_returned(oid)) from pg_class "
            f"where relnamespace = '{database.schema}'::regnamespace"
        )
        return rows

    await storage._wakeups.close()
    storage._wakeups.committed = lambda topics, notified=False: None  # so no session is in use
    before = await rows_read()
    await hot_calls(storage)
    return await rows_read() - before


async def sqlite_hundreds_of_steps(storage):
    steps = []
    for connection in storage._connections.values():
        await connection.set_progress_handler(lambda: steps.append(1), 100)
    await hot_calls(storage)
    return len(steps)


async def test_the_hot_statements_do_not_read_the_crowd(database, crowded):
    if database.backend == "postgres":
        assert 20 < await postgres_rows_read(database, crowded) < CROWD / 4
    else:
        # One scan of the crowd would add at least three steps a row.
        assert 20 < await sqlite_hundreds_of_steps(crowded) < 3 * CROWD / 100
