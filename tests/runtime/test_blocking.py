import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi import FastAPI

from queuety_async import InvalidState, JobNotFound, current_job
from tests.support.queues import PATIENCE, counts, eventually
from tests.support.scripts import run_script


async def test_a_def_endpoint_dispatches_from_its_thread(app):
    api = FastAPI()

    @api.post("/")
    def submit():
        return app.dispatch("work").blocking()

    async with httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://x") as client:
        replies = await asyncio.gather(*(client.post("/") for _ in range(10)))
    assert {reply.json() for reply in replies} == {job.id for job in await app.jobs()}
    assert await counts(app) == {"pending": 10}


async def test_a_threaded_handler_reports_progress_and_dispatches_as_its_job(app):
    @app.handler("parent")
    def parent(payload):
        current_job().progress(1, 2).blocking()
        return app.dispatch("child").blocking()

    job_id = await app.dispatch("parent").with_meta(tenant="acme")
    await app.flush()
    child = await app.get(await app.result(job_id))
    assert (child.parent_id, child.meta) == (job_id, {"tenant": "acme"})
    assert (await app.get(job_id)).progress.total == 2


async def test_blocking_on_an_event_loop_is_refused_rather_than_stalling_it(app):
    with pytest.raises(InvalidState, match="use `await`"):
        app.dispatch("work").blocking()


async def test_a_thread_with_an_event_loop_of_its_own_may_await(app):
    job_id = await asyncio.to_thread(asyncio.run, app.dispatch("work"))
    assert (await app.get(job_id)).handler == "work"


def test_sync_code_opens_the_app_with_a_plain_with(database):
    app = database.app()
    app.register("work", lambda payload: "done")
    with pytest.raises(InvalidState, match="`with app:`"):
        app.dispatch("work").blocking()
    with app, app, ThreadPoolExecutor(8) as threads:
        ids = list(threads.map(lambda _: app.dispatch("work").blocking(), range(20)))
        ids += app.batch([{"handler": "work"}]).blocking()
        ids.append(app.chain([{"handler": "work"}]).dispatch().blocking())
        assert asyncio.run(app.flush()) == len(set(ids)) == 22
        assert app.result(ids[0]).blocking() == "done"
        with pytest.raises(JobNotFound):
            app.get(10**9).blocking()
    assert "closed" in repr(app)


async def test_parent_and_children_all_dispatch_after_a_fork(app, database, tmp_path):
    program = """
        import multiprocessing
        from queuety_async import Queuety

        def serve():
            for _ in range(10):
                app.dispatch("work").blocking()

        with Queuety() as app:
            children = [multiprocessing.get_context("fork").Process(target=serve) for _ in range(3)]
            for child in children:
                serve()
                child.start()
            serve()
            for child in children:
                child.join()
                print(child.exitcode)
    """
    assert run_script(program, tmp_path, database.env).split() == ["0"] * 3
    assert await counts(app) == {"pending": 70}


async def test_a_child_forked_from_an_async_app_opens_its_own(app, database, tmp_path):
    program = """
        import asyncio, multiprocessing
        from queuety_async import Queuety

        app = Queuety()

        def serve():
            with app:
                app.dispatch("work").blocking()

        async def main():
            async with app:
                await app.dispatch("work")
                child = multiprocessing.get_context("fork").Process(target=serve)
                child.start()
                child.join()
                await app.dispatch("work")
                print(child.exitcode)

        asyncio.run(main())
    """
    assert run_script(program, tmp_path, database.env) == "0\n"
    assert await counts(app) == {"pending": 3}


async def test_a_script_that_never_leaves_the_app_still_exits(app, database, tmp_path):
    program = """
        from queuety_async import Queuety
        Queuety().__enter__().dispatch("work").blocking()
    """
    run_script(program, tmp_path, database.env)
    assert await counts(app) == {"pending": 1}


@pytest.mark.parametrize("style", ["await", "blocking"])
def test_an_app_on_a_loop_that_is_not_running_raises_with_the_cure(database, style):
    app = database.app()
    with asyncio.Runner() as fixture:
        fixture.run(app.__aenter__())
        with pytest.raises(InvalidState, match=r"not running.*`with app:`"):
            job = app.dispatch("work")
            job.blocking() if style == "blocking" else asyncio.run(job)
        with app:
            asyncio.run(app.dispatch("work"))
        assert fixture.run(counts(app)) == {"pending": 1}
        fixture.run(app.__aexit__())


async def test_a_blocking_dispatch_wakes_a_worker_of_its_process(database):
    app = database.app(poll_interval=600)
    app.register("work", lambda payload: payload["n"])
    async with app.worker():
        for n in range(5):
            job_id = await asyncio.to_thread(app.dispatch("work", {"n": n}).blocking)
            assert await app.result(job_id, timeout=PATIENCE) == n


async def test_a_blocking_dispatch_waits_for_another_writer_s_lock(sqlite_database):
    async with sqlite_database.app() as app:
        other = await sqlite_database.connect()
        await other.execute("begin immediate")
        sending = asyncio.create_task(asyncio.to_thread(app.dispatch("work").blocking))
        await eventually(lambda: not app._runtime.database.inserts._plain.is_idle)
        await other.rollback()
        await other.close()
        assert (await app.get(await sending)).status == "pending"
