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
