import pytest

from tests.support.processes import Fleet
from tests.support.queues import advance, eventually

BOUNDARIES = {
    *("at the start", "after run", "after run_all", "after sleep", "at the end"),
    *(f"in child {number}" for number in (1, 2, 3, 10)),
    *(f"{when} step {number} commits" for when in ("before", "after") for number in range(5)),
}


@pytest.mark.slow
@pytest.mark.timeout(400)  # twenty processes start, one after another
async def test_each_child_is_dispatched_once_wherever_the_worker_is_killed(app, database, tmp_path):
    async def is_over():
        return (await app.get(job_id)).finished_at is not None

    async def died_or_is_over():
        return worker.poll() is not None or await is_over()

    job_id = await app.dispatch("dying.workflow")
    await app.signal(job_id, "number", 10)
    with Fleet(database, tmp_path) as fleet:
        while not await is_over():
            assert len(fleet.processes) <= len(BOUNDARIES), fleet.output
            await advance(app, 60)
            await app.recover()
            worker = fleet.spawn("tests.workflows.dying_worker")
            await eventually(died_or_is_over)
        assert {entry.place for entry in fleet.journal.entries("died")} == BOUNDARIES
    assert await app.result(job_id) == [2, [4, 6], 20]
    children = await app.jobs(handler="dying.double")
    assert sorted(child.payload["number"] for child in children) == [1, 2, 3, 10]
    assert (await app.workflow(job_id)).cost_units_used == 4


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_only_the_step_in_flight_repeats_when_killed_at_random(app, database, tmp_path):
    async def is_over():
        return (await app.get(job_id)).finished_at is not None

    async def died_or_is_over():
        if "'never'" in await app.explain(job_id):
            await app.cancel(job_id, graceful=True)
        return worker.poll() is not None or await is_over()

    async def recorded():
        flow = await app.workflow(job_id)
        ended = [job for job in await app.jobs(parent=job_id) if job.finished_at]
        calls = [step for step in (flow.steps if flow else []) if step.kind == "step"]
        return {job.payload["name"] for job in ended} | {*in_order[: len(calls)]}

    seen = ["async", "plain", True, "child", "first", "second", 7, "child", "entry"]
    in_order = ["async", "plain", "declined", "undo", repr(seen)]
    job_id = await app.dispatch("killed.agent")
    await app.signal(job_id, "go", 7)
    with Fleet(database, tmp_path) as fleet:
        while not await is_over():
            assert len(fleet.processes) < 90, fleet.output
            await advance(app, 60)
            await app.recover()
            done = await recorded()
            worker = fleet.spawn("tests.workflows.agent_worker", len(fleet.processes))
            await eventually(died_or_is_over)
            names = [entry.name for entry in fleet.journal.entries("ran", pid=worker.pid)]
            assert len(names) == len({*names}) and done.isdisjoint(names)
        assert len(fleet.journal.entries("died")) >= 5
        assert fleet.journal.entries("ran")[-1].name == repr(seen)
    assert (await app.get(job_id)).status == "cancelled"
    assert len(await app.jobs(parent=job_id)) == 5
    spoken = {event.value async for event in app.watch(job_id)}
    assert spoken == {"async", "child", "first", "second", "entry", "undo", "undo more"}
