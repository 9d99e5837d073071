"""On Postgres, a dispatch never makes the application's transaction wait, deadlock or fail."""

import asyncio
from contextvars import Context

import pytest

from queuety_async import Workflow, current_job
from queuety_async.storage.records import Alarm
from tests.support.queues import advance, counts, eventually


@pytest.fixture
def database(postgres_database):
    return postgres_database


@pytest.fixture
async def pair(database):
    connections = [await database.connect() for _ in range(2)]
    yield connections
    for connection in connections:
        await connection.close()


@pytest.fixture
def ran(app):
    ran = []

    @app.handler("work")
    async def work(payload):
        ran.append(payload)
        return current_job().id

    return ran


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read", "serializable"])
@pytest.mark.parametrize("until", ["finished", "started"])
async def test_keys_in_opposite_orders_commit_and_run_once(app, pair, ran, isolation, until):
    parent = await app.dispatch("work", {"n": 0})
    for connection in pair:
        await connection.execute(f"begin isolation level {isolation}; set local lock_timeout = 1")
    ids = {
        (side, n): await app.dispatch("work", {"n": n})
        .unique(until=until)
        .after(parent)
        .using(pair[side])
        for side, n in [(0, 1), (1, 2), (0, 2), (1, 1)]
    }
    for connection in pair:
        await connection.execute("commit")
    await app.flush()
    assert sorted(payload["n"] for payload in ran) == [0, 1, 2]
    runs = {key: await app.result(job_id) for key, job_id in ids.items()}
    assert (runs[0, 1], runs[0, 2]) == (runs[1, 1], runs[1, 2])
    assert await counts(app) == {"completed": 3}


async def test_an_open_transaction_holds_up_no_other_dispatch_of_its_key(app, pair, ran):
    await pair[0].execute("begin")
    inside = await app.dispatch("work").unique().using(pair[0])
    assert await app.dispatch("work").unique().using(pair[0]) == inside
    (outside,) = set(await asyncio.gather(*(app.dispatch("work").unique() for _ in range(200))))
    await pair[0].execute("commit")
    await app.flush()
    assert (await app.get(inside)).id == await app.result(inside) == outside
    assert await app.purge(0) == 1
    assert await app.jobs() == []


async def test_a_committed_twin_gives_its_id(app, pair):
    twin = await app.dispatch("work").unique()
    async with pair[0].transaction():
        assert await app.dispatch("work").unique().using(pair[0]) == twin


@pytest.mark.parametrize("isolation", ["read_committed", "repeatable_read"])
async def test_a_twin_that_ends_before_the_commit_does_not_cover_it(app, pair, ran, isolation):
    await app.dispatch("work").unique(until="started")
    async with pair[0].transaction(isolation=isolation):
        await app.dispatch("work").unique(until="started").using(pair[0])
        assert await app.flush() == 1
    assert await app.flush() == 1


async def test_what_waits_for_a_dropped_job_waits_for_its_twin(app, pair, ran):
    async with pair[0].transaction():
        links = [app.dispatch("work").unique(), app.dispatch("work", {"n": 1})]
        dropped = await app.chain(links).using(pair[0])
        twin = await app.dispatch("work").unique().delay(600)
    assert await app.flush() == 0
    await app.dispatch("work", {"n": 2}).after(dropped)
    assert await app.flush() == 0
    await app.run_now(twin)
    assert await app.flush() == 3


class Budgeted(Workflow):
    max_cost_units = 10
    spend = None

    async def handle(self) -> None:
        await self.step(type(self).spend)
        await self.sleep(3600)


@pytest.mark.parametrize(
    "with_rule",
    [lambda job: job.unique(), lambda job: job.debounce("key", 60)],
    ids=["one", "last"],
)
async def test_a_dropped_job_costs_its_workflow_s_budget_nothing(app, pair, monkeypatch, with_rule):
    def work():
        return with_rule(app.dispatch("work").on_queue("unserved"))

    async def spend() -> None:
        async with pair[0].transaction():
            await work().using(pair[0])
            await app.dispatch("work").on_queue("unserved").using(pair[0])
            await asyncio.create_task(asyncio.wait_for(work(), None), context=Context())

    monkeypatch.setattr(Budgeted, "spend", spend)
    workflow_id = await app.dispatch(Budgeted())
    await app.flush()
    await advance(app, 1)  # the refund is put off if it meets the workflow's own commit
    await app.flush()
    assert await counts(app) == {"pending": 3}
    assert (await app.workflow(workflow_id)).cost_units_used == 1


async def test_a_refund_waits_for_a_locked_workflow_and_holds_nothing_up(
    app, database, pair, ran, monkeypatch
):
    async def spend() -> None:
        await app.dispatch("work")

    monkeypatch.setattr(Budgeted, "spend", spend)
    workflow_id = await app.dispatch(Budgeted())
    await app.flush()
    owed = [Alarm("refund", f"{id} 1 99", 0) for id in (workflow_id, 12345)]
    await app._runtime.database.write(lambda tx: tx.put(owed))
    async with pair[0].transaction():
        await pair[0].execute(f"select from {database.schema}.workflows for update")
        await app.dispatch("work").delay(60)
        await advance(app, 61)
        assert await app.flush() == 1
    assert (await app.workflow(workflow_id)).cost_units_used == 1
    await advance(app, 1)
    await app.flush()
    assert (await app.workflow(workflow_id)).cost_units_used == 0
    assert await app._runtime.database.read(lambda tx: tx.find(Alarm)) == []


async def test_the_application_s_transaction_sends_no_notify(app, database, pair):
    senders = []
    await pair[1].add_listener(database.schema, lambda _, pid, *message: senders.append(pid))
    async with pair[0].transaction():
        await app.dispatch("work").using(pair[0])
    await eventually(lambda: senders)
    assert pair[0].get_server_pid() not in senders


async def test_two_producers_send_the_same_unique_jobs_in_opposite_orders(app, database):
    def send(producer, numbers):
        return producer.batch([producer.dispatch("work", {"n": n}).unique() for n in numbers])

    async with database.app() as other:
        up, down = await asyncio.gather(send(app, range(6000)), send(other, range(5999, -1, -1)))
    assert up == down[::-1]
    assert await counts(app) == {"pending": 6000}
