import pytest

from queuety_async import JobFailed, current_job
from tests.support.latches import explained
from tests.support.queues import eventually
from tests.workflows.scripts import flushed, ran, say, scripted, scripts


async def old(flow):
    await flow.wait_for_signal("begin")
    word = await flow.step(say, "old")
    await flow.wait_for_signal("end")
    return word


async def shout(word) -> str:
    return f"{await say(word)}!"


async def patched(flow):
    await flow.wait_for_signal("begin")
    word = await flow.step(*((shout, "new") if await flow.patched("loud") else (say, "old")))
    await flow.wait_for_signal("end")
    return word + ("" if await flow.patched("loud") else ".")


async def retiring(flow):
    await flow.wait_for_signal("begin")
    await flow.patched("loud", retiring=True)
    word = await flow.step(shout, "new")
    await flow.wait_for_signal("end")
    return word


async def retired(flow):
    await flow.wait_for_signal("begin")
    word = await flow.step(shout, "new")
    await flow.wait_for_signal("end")
    return word


async def send(app, name, *ids):
    for job_id in ids:
        await app.signal(job_id, name)
    await app.flush()


async def test_runs_that_were_past_the_patch_keep_their_branch(app):
    past, before = await flushed(app, old), await flushed(app, old)
    await send(app, "begin", past)
    scripts["old"] = patched
    await send(app, "begin", before)
    await send(app, "end", past, before)
    assert [await app.result(job_id) for job_id in (past, before)] == ["OLD.", "NEW!"]
    assert ran == ["old", "new"]


async def test_an_old_worker_leaves_a_patched_run_for_a_new_one(app):
    await send(app, "begin", job_id := await flushed(app, patched))
    scripts["patched"] = old
    await send(app, "end", job_id)
    await explained(app, job_id, "whose code has the patch 'loud'")
    scripts["patched"] = patched
    await app.flush()
    assert await app.result(job_id) == "NEW!" and (await app.get(job_id)).errors == []


@pytest.mark.parametrize(
    "versions", [(patched, retiring), (retiring, retired), (retired, retiring)]
)
async def test_a_patch_is_retired_in_two_deploys(app, versions):
    await send(app, "begin", job_id := await flushed(app, versions[0]))
    scripts[versions[0].__name__] = versions[1]
    await send(app, "end", job_id)
    assert await app.result(job_id, timeout=0) == "NEW!" and ran == ["new"]


async def test_a_change_with_no_patch_is_pointed_to_it(app):
    await send(app, "begin", job_id := await flushed(app, old))
    scripts["old"] = retired
    await send(app, "end", job_id)
    with pytest.raises(JobFailed, match=r"was step say, and is now step shout.*self\.patched"):
        await app.result(job_id)


async def test_old_and_new_workers_finish_their_runs_side_by_side(app, database):
    async with database.app() as new_app:

        async def rolling(flow):
            return await (patched if current_job().runtime is new_app._runtime else old)(flow)

        async def all_at_the_end():
            flows = [await app.workflow(job_id) for job_id in ids]
            return all(flow and flow.steps[-1].name == "end" for flow in flows)

        async with app.worker(concurrency=2), new_app.worker(concurrency=2):
            ids = await app.batch([scripted(rolling)] * 40)
            for job_id in ids:
                await app.signal(job_id, "begin")
            await eventually(all_at_the_end)
            for job_id in ids:
                await app.signal(job_id, "end")
            results = [await app.result(job_id) for job_id in ids]
    assert {result.rstrip(".") for result in results} <= {"OLD", "NEW!"} and len(ran) == 40
