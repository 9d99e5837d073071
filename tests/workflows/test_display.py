"""What a workflow's record and progress say."""

import pytest

from queuety_async import Progress, current_job
from tests.workflows.scripts import Echo, broken, flushed, statuses, unserved


async def test_its_own_progress_outlasts_a_fan_out_and_a_replay(app):
    async def script(flow):
        await current_job().progress(1, 3, "asking")
        await flow.run_all([Echo("a"), Echo("b")])
        await flow.wait_for_signal("go")
        await current_job().progress(2, 3, "writing")
        await flow.run_all([Echo("c"), unserved("d")])
        await flow.wait_for_signal("go")

    job_id = await flushed(app, script)
    assert (await app.get(job_id)).progress == Progress(1, 3, "asking")
    await app.signal(job_id, "go")
    await app.flush()
    assert (await app.get(job_id)).progress == Progress(2, 3, "writing")


async def test_a_tolerated_failure_is_counted_but_does_not_fail_the_step(app):
    async def script(flow):
        await flow.run_all([Echo("a"), Echo("b")], return_exceptions=True)

    broken.add("a")
    (step,) = (await app.workflow(await flushed(app, script))).steps
    assert (step.status, step.completed, step.failed) == ("completed", 1, 1)


@pytest.mark.parametrize("wait", ["sleep", "wait_for_signal", "run"])
async def test_no_step_of_an_ended_workflow_waits(app, wait):
    async def script(flow):
        await getattr(flow, wait)(
            {"sleep": 600, "wait_for_signal": "go", "run": unserved("a")}[wait]
        )

    await app.cancel(job_id := await flushed(app, script))
    assert await statuses(app, job_id) == ["cancelled"]
