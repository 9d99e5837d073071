"""An attempt runs inside `anyio.fail_after`."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass

import anyio
import pytest

from queuety_async import Bury, Job, Workflow, current_job
from queuety_async.worker.attempt import Interruption
from tests.support.queues import eventually, reaches

steps = []


@pytest.fixture(autouse=True)
def no_steps():
    steps.clear()


async def shielded_then_cleaning_up():
    job = current_job()
    try:
        with anyio.CancelScope(shield=True):
            steps.append("shielded")
            await eventually(lambda: job.interruption)
            await asyncio.sleep(0.01)
            steps.append("shield held")
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0.01)
        await anyio.lowlevel.checkpoint()
        steps.append("cleaned up")


@dataclass
class Careful(Job):
    async def handle(self):
        await shielded_then_cleaning_up()


@dataclass
class CarefulWorkflow(Workflow):
    async def handle(self):
        await shielded_then_cleaning_up()


@pytest.mark.parametrize("cls", [Careful, CarefulWorkflow])
async def test_a_timeout_waits_for_a_shield_and_lets_finally_await(app, cls):
    job_id = await cls.dispatch().timeout(0.3).max_attempts(1)
    await app.flush()
    assert [error.type for error in (await app.get(job_id)).errors] == ["JobTimeout"]
    assert steps == ["shielded", "shield held", "cleaned up"]


async def test_a_cancel_waits_for_a_shield_too(app):
    async with app.worker():
        job_id = await Careful.dispatch()
        await eventually(lambda: steps)
        await app.cancel(job_id)
        await eventually(lambda: len(steps) == 3)


@pytest.mark.parametrize("library", ["anyio", "asyncio"])
async def test_a_task_group_does_not_swallow_the_timeout(app, library):
    @app.handler("group", timeout=0.02, max_attempts=1)
    async def group(payload):
        if library == "anyio":
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(anyio.sleep_forever)
        else:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(anyio.sleep_forever())
        steps.append("went on")

    job_id = await app.dispatch("group")
    await app.flush()
    assert ((await app.get(job_id)).errors[0].type, steps) == ("JobTimeout", [])


async def test_a_handler_s_own_timeouts_still_work_inside_a_shield(app):
    @app.handler("own", timeout=0.02, max_attempts=1)
    async def own(payload):
        with anyio.CancelScope(shield=True):
            await eventually(lambda: current_job().interruption is Interruption.TIMEOUT)
            with anyio.move_on_after(0.01):
                await anyio.sleep_forever()
            steps.append("moved on")
        await anyio.sleep_forever()

    await app.dispatch("own")
    await app.flush()
    assert steps == ["moved on"]


async def test_a_handler_that_leaves_a_scope_open_still_completes(app):
    @app.handler("caches a client")
    async def caches(payload):
        AsyncExitStack().enter_context(anyio.CancelScope())
        return "done"

    job_id = await app.dispatch("caches a client")
    await app.flush()
    assert await app.result(job_id) == "done"


async def test_a_hook_is_ended_by_max_execution_time(database, caplog):
    class Doomed(Job):
        async def handle(self):
            raise Bury

        async def failed(self, exception):
            await anyio.sleep_forever()

    async with database.app(max_execution_time=0.05) as app:
        job_id = await Doomed.dispatch()
        await app.flush()
        await reaches(app, job_id, "buried")
    assert "ran past max_execution_time" in caplog.text


async def test_a_handler_that_returns_from_its_shield_has_completed(app):
    @app.handler("charge", timeout=0.02)
    async def charge(payload):
        with anyio.CancelScope(shield=True):
            await eventually(lambda: current_job().interruption)
        return "charged"

    job_id = await app.dispatch("charge")
    await app.flush()
    assert await app.result(job_id, timeout=0) == "charged"
