"""Code that runs on after its attempt has ended, and how that is shown."""

import asyncio
import threading

import pytest

from queuety_async import Bury
from queuety_async.worker import attempt, stalls
from queuety_cli import main
from tests.support.latches import explained
from tests.support.queues import counts, eventually
from tests.support.scripts import run_script


@pytest.fixture
def release(monkeypatch):
    monkeypatch.setattr(attempt, "_UNCANCELLABLE_AFTER", 0.05)
    monkeypatch.setattr(stalls, "_STALLED_AFTER", 0.3)
    yield (event := threading.Event())
    event.set()


async def test_a_worker_whose_threads_have_hung_is_shown_as_stalled(
    app, database, release, capsys, monkeypatch
):
    async def command(name):
        return await asyncio.to_thread(main, [name]), capsys.readouterr().out

    for name, value in database.env.items():
        monkeypatch.setenv(name, value)
    app.register("hang", lambda payload: release.wait(60), timeout=0.05, max_attempts=1)
    first, held = await app.batch(app.dispatch("hang").concurrency_group("g", 1) for _ in range(2))
    async with app.worker(concurrency=2):
        await explained(app, first, "its code cannot be stopped")
        await explained(app, held, f"by job {first}, which cannot be stopped")
        assert (await command("health"))[0] == 0
        second, waiting = await app.batch([{"handler": "hang"}] * 2)
        await explained(app, waiting, "has only stalled workers")
        (worker,) = await app.workers()
        assert worker.stuck_jobs == [first, second] and "all its slots" in worker.stalled
        assert f"2 jobs that it cannot stop: {first}, {second}" in (await command("status"))[1]
        code, verdict = await command("health")
        assert code == 1 and "is stalled" in verdict
        release.set()

        async def has_recovered():
            return not (await app.workers())[0].stuck_jobs

        await eventually(has_recovered)


async def test_a_worker_whose_event_loop_is_blocked_is_shown_as_stalled(app, database, release):
    def watch():
        async def is_stalled():
            return (await other.workers())[0].stalled

        async def wait():
            async with other:
                seen.append(await eventually(is_stalled))

        asyncio.run(wait())

    @app.handler("block")
    async def block(payload):
        (watcher := threading.Thread(target=watch)).start()
        watcher.join()

    other, seen = database.app(), []
    await app.dispatch("block")
    await app.flush()
    assert seen == ["its event loop is blocked"]


async def test_an_embedded_worker_keeps_the_slots_of_a_timed_out_to_thread(app, release):
    @app.handler("slow", timeout=0.05, backoff=0)
    async def slow(payload):
        starts.append(release.is_set())
        await asyncio.to_thread(release.wait, 60)

    starts = []
    job_id = await app.dispatch("slow").max_attempts(20)
    async with app.worker():
        await explained(app, job_id, "its code cannot be stopped")
        release.set()
        await app.result(job_id, timeout=30)
    assert starts[0] is False and all(starts[1:])


async def test_a_handlers_own_decision_stands_while_its_thread_is_waited_for(app, release):
    @app.handler("impatient", timeout=0.3)
    async def impatient(payload):
        try:
            await asyncio.wait_for(asyncio.to_thread(release.wait, 60), 0.05)
        except TimeoutError:
            raise Bury("do not retry") from None

    job_id = await app.dispatch("impatient")
    async with app.worker():
        await explained(app, job_id, "its code cannot be stopped")
        release.set()
        await explained(app, job_id, "is buried (Bury: do not retry)")


async def test_sys_exit_in_a_task_of_an_embedded_worker_counts_as_a_crash(app, database, tmp_path):
    program = """
        import asyncio, sys
        from queuety_async import Queuety

        async def leave():
            sys.exit(0)

        async def exits(payload):
            await asyncio.gather(leave())

        async def main():
            async with app.worker() as worker:
                await worker.wait()

        app = Queuety()
        app.register("exits", exits)
        asyncio.run(main())
    """
    job_id = await app.dispatch("exits")
    for _ in range(3):
        run_script(program, tmp_path, database.env)
    assert await counts(app) == {"buried": 1}
    assert "SystemExit, at" in (await app.get(job_id)).errors[0].message
