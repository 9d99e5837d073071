"""The hot statements read few rows, whatever else is in the tables and the statistics say."""

import pytest

from queuety_async.storage.backends import storage_for
from queuety_async.storage.jobs import Ending, JobQuery
from queuety_async.storage.records import Hold, Link, among
from queuety_async.testing.conformance.fixtures import claim, enlist, job

CROWD = 4000


async def hot_calls(storage):
    (parent,) = await storage.enqueue([job(fingerprint=-1, priority=3)])
    await storage.write(lambda tx: tx.insert_unique([job(fingerprint=-2)], "finished"))
    claimed = (await storage.exchange({}, claim(10))).claimed
    await storage.exchange({row.id: None for row in claimed[1:]}, claim(10))

    async def ledger_round(tx):
        states = await tx.load(among("id", [parent]))
        await tx.due(10)
        await tx.usage(["gate 1"])
        await tx.heads({"gate 1": 3})
        await tx.take(Hold, among("job_id", [parent]))
        await tx.take(Link, among("needs_id", [parent]), among("broken", [0]), limit=100)
        await tx.save(states)
        await tx.archive([Ending(parent, "buried", 1, 3, 0, None, None)])

    async def look(tx):
        await tx.next_due()
        await tx.ready_queues()
        await tx.summaries([parent])
        await tx.jobs(JobQuery(10))
        await tx.jobs(JobQuery(10, status="buried"))
        await tx.jobs(JobQuery(10, parent_id=parent))

    await storage.write(ledger_round)
    await storage.read(look)


@pytest.fixture
async def crowded(database):
    """Analysed and planned while nearly empty, then filled: a queue after a quiet night."""
    storage = storage_for(database.app().settings)
    await storage.migrate()
    await enlist(storage)
    if database.backend == "postgres":
        for table in ("jobs", "history", "holds", "links"):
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
    await storage.write(lambda tx: tx.put([Hold(f"g{n}", 1, 1, -n) for n in range(CROWD)]))
    await storage.write(lambda tx: tx.put([Link(-n, -n) for n in range(CROWD)]))
    await hot_calls(storage)
    yield storage
    await storage.close()


async def postgres_rows_read(database, storage):
    async def rows_read():
        # The statistics of a session are published when it asks, or at once when it ends.
        await storage._pool.run(lambda session: session.script("select pg_stat_force_next_flush()"))
        await storage._pool.run(lambda session: session.script("select"))
        ((rows,),) = await database.sql(
            "select sum(pg_stat_get_tuples_returned(oid)) from pg_class "
            f"where relnamespace = '{database.schema}'::regnamespace"
        )
        return rows

    await storage._wakeups.close()
    storage._wakeups.committed = lambda topics, notified=False: None  # so one session does it all
    for session in storage._pool._idle:
        await session.script("select pg_stat_force_next_flush()")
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
