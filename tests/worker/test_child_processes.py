"""`executor = "process"`, and the bounds of a worker's pools."""

import logging
import os
import signal
import subprocess
import threading
from datetime import date

import pytest

from queuety_async import InvalidJob, JobFailed, Progress, ResultUnavailable, Workflow
from queuety_async.worker.processes import children
from queuety_async.worker.processes.messages import Outcome
from tests.support.processes import Fleet, Journal, exit_code
from tests.support.queues import advance, counts, eventually, reaches
from tests.support.scripts import python
from tests.worker.process_jobs import Act, Picky, Typed, double


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] in (b"", b"Z")


async def all_gone(entry):
    await eventually(lambda: is_gone(entry.pid) and is_gone(entry.helper))


async def test_children_are_reused_replaced_and_end_with_their_worker(app, monkeypatch):
    monkeypatch.setattr(children, "JOBS_FOR_EACH_CHILD", 3)
    async with app.worker(processes=1):
        pids = [await app.result(id) for id in await app.batch([Act()] * 5)]
    assert sorted(map(pids.count, {*pids})) == [2, 3] and os.getpid() not in pids
    assert all(map(is_gone, pids))


async def test_a_job_talks_to_its_worker(app, caplog):
    app.register("double", double, executor="process")
    talk = await Act.dispatch("talk").with_meta(tenant="acme")
    others = await app.batch([Typed(date(2027, 1, 2)), {"handler": "double", "payload": {"n": 4}}])
    await app.flush()
    assert [await app.result(id) for id in others] == [date(2027, 1, 2), 8]
    assert [await app.result(id) for id in await app.result(talk)] == ["one", "two"]
    assert [job.meta for job in await app.jobs(parent=talk)] == [{"tenant": "acme"}] * 3
    assert (await app.get(talk)).progress == Progress(1, 2, "half")
    assert [event.value async for event in app.watch(talk)] == [{"id": talk}]
    assert [r for r in caplog.record_tuples if r[0] == "shop"] == [
        ("shop", logging.WARNING, "made it")
    ]
    assert await counts(app) == {"completed": 7}


async def test_each_failure_is_its_own_and_is_named(app):
    expected = {
        ("segfault", ""): "ProcessDied: its process, .*, was killed by SIGSEGV",
        ("be_killed", ""): "killed by SIGKILL",
        ("leave", ""): "exited with status 3",
        ("fail", "value"): "ValueError: no good",
        ("fail", "picky"): "Picky: 7: why",
        ("fail", "bury"): "Bury: never",
        ("fail", "exit"): "SystemExit",
        ("use_state", ""): "state stays in the worker",
        ("transact", ""): r"transaction\(\) cannot be used in a child process",
    }
    ids = await app.batch(Act(*arguments) for arguments in expected)
    snoozer, pool, lock = await app.batch([Act("snooze"), Act("fan_out"), Act("lock")])
    await app.flush()
    for job_id, pattern in zip(ids, expected.values(), strict=True):
        with pytest.raises(JobFailed, match=pattern):
            await app.result(job_id)
    assert "process_jobs.py" in (await app.get(ids[3])).errors[0].traceback
    assert await app.result(pool) == [1, 2]
    with pytest.raises(ResultUnavailable):
        await app.result(lock)
    assert (await app.get(snoozer)).attempts == 0
    await advance(app, 61)
    assert await app.flush() == 1


@pytest.mark.parametrize("how", ["timeout", "cancel", "stop"])
async def test_the_child_is_killed_with_what_it_started(app, tmp_path, how):
    journal = Journal(tmp_path / "journal")
    async with app.worker(processes=1) as worker:
        job = Act.dispatch("spin", str(journal.path))
        job_id = await (job.timeout(0.5) if how == "timeout" else job)
        (entry,) = await journal.shows("spinning")
        if how == "stop":
            worker.stop(0)
        else:
            waiting = await Act.dispatch()
            await (app.cancel(job_id) if how == "cancel" else reaches(app, job_id, "buried"))
            assert await app.result(waiting) != entry.pid
    await all_gone(entry)
    job = await app.get(job_id)
    assert job.status == {"timeout": "buried", "cancel": "cancelled", "stop": "pending"}[how]


@pytest.mark.parametrize("command", [["tests.worker.process_jobs"], ["queuety_cli", "work"]])
async def test_no_child_outlives_a_worker_that_is_killed(sqlite_database, tmp_path, command):
    (tmp_path / "shop.py").write_text(
        "import tests.worker.process_jobs, queuety_async\napp = queuety_async.Queuety()"
    )
    async with sqlite_database.app() as app:
        with Fleet(sqlite_database, tmp_path) as fleet, pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
            await Act.dispatch("spin", str(fleet.journal.path))
            worker = fleet.spawn(*command, app="shop:app")
            (entry,) = await fleet.journal.shows("spinning")
            worker.send_signal(signal.SIGKILL)
            await exit_code(worker)
            await all_gone(entry)
        assert await counts(app) == {"processing": 1}


async def test_what_cannot_run_in_a_child_is_refused_by_name(app):
    with pytest.raises(InvalidJob, match="workflow, which cannot run in a child process"):

        class Flow(Workflow):
            executor = "process"

            async def handle(self): ...

    with pytest.raises(InvalidJob, match="must be 'process' or None"):
        app.register("typo", double, executor="processes")
    app.register("local", lambda payload: None, executor="process", max_attempts=1)
    job_id = await app.dispatch("local")
    await app.flush()
    assert "cannot import the handler 'local'" in (await app.get(job_id)).note


async def test_jobs_that_wait_for_a_thread_use_no_attempt_and_hold_up_no_others(app):
    release, running = threading.Event(), []

    def block(payload):
        running.append(1)
        release.wait(30)

    async def quick(payload):
        return "done"

    app.register("block", block)
    app.register("quick", quick)
    await app.batch([{"handler": "block"}] * 30)
    async with app.worker(concurrency=10, threads=2):
        try:
            assert await app.result(await app.dispatch("quick")) == "done"
            assert len(running) == 2
            assert await counts(app) == {"processing": 2, "pending": 28, "completed": 1}
        finally:
            release.set()
        await eventually(lambda: len(running) == 30)
    assert {job.attempts for job in await app.jobs()} == {1}


async def test_a_child_prints_and_its_threads_dispatch(app, capfd):
    job_id = await Act.dispatch("delegate")
    await app.flush()
    assert await app.result(await app.result(job_id)) == "from a thread"
    assert "printed by a child" in capfd.readouterr().out


def test_an_error_with_its_own_init_keeps_its_class():
    (error := Picky(7, "why")).code = 7
    with pytest.raises(Picky, match="7: why") as caught:
        Outcome.of_error(error).unwrap()
    assert caught.value.code == 7


SCRIPT = """
import multiprocessing, os, signal
from queuety_async import Queuety

app = Queuety("sqlite:///queue.db")

@app.handler("child", executor="process", max_attempts=1)
def child(payload): ...

def main():
    with app:
        app.dispatch("child").blocking()
        app.flush().blocking()
        print(*[job.status.value for job in app.jobs().blocking()], flush=True)
"""
SIGNALLED = """
if __name__ == "__main__":
    main()
else:
    os.kill(os.getpid(), signal.SIGINT)
    os.kill(os.getpid(), signal.SIGTERM)
"""
IN_A_DAEMON = """
if __name__ == "__main__":
    (worker := multiprocessing.Process(target=main, daemon=True)).start()
    worker.join()
"""


@pytest.mark.parametrize(
    ("ending", "statuses"),
    [(SIGNALLED, "completed"), (IN_A_DAEMON, "completed"), ("main()", "buried")],
    ids=["signalled as it starts", "in a daemon", "unguarded"],
)
def test_a_script_that_embeds_a_worker(tmp_path, ending, statuses):
    (tmp_path / "script.py").write_text(SCRIPT + ending)
    assert python("script.py", cwd=tmp_path).strip() == statuses
