import asyncio
import os
import signal
import sys
from pathlib import Path

import httpx
import pytest

from tests.cli.processes import APP, result, sqlite_only, started, until, worker_pids
from tests.support.queues import PATIENCE, advance


def test_a_worker_runs_what_another_process_dispatches(queue, start):
    worker = start("work", *APP, "--queue", "a,b", "--concurrency", 7, "--cost-budget", 5)
    worker.says("worker started")
    producer = start("dispatch", "state", "--queue", "b")
    assert producer.wait(PATIENCE) == 0
    assert result(queue, int(producer.output)) == "shared state"
    (record,) = queue.workers().blocking()
    assert (record.queues, record.concurrency, record.cost_budget) == (["a", "b"], 7, 5)
    assert worker.stop() == 0
    assert queue.workers().blocking() == []
    assert Path("resources-closed").exists()


@sqlite_only
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_running_jobs_finish_and_starts_no_more(queue, start, number):
    worker = start("work", *APP, "--concurrency", 1)
    running = started(queue, "gated")
    waiting = queue.dispatch("echo").blocking()
    worker.send_signal(number)
    worker.says("stopping: ")
    Path("gate").touch()
    assert worker.wait(PATIENCE) == 0
    assert [queue.get(id).blocking().status for id in (running, waiting)] == [
        "completed",
        "pending",
    ]


def test_a_second_signal_returns_running_jobs_at_once(queue, start):
    worker = start("work", *APP, QUEUETY_SHUTDOWN_GRACE=600)
    job_id = started(queue, "gated")
    assert worker.stop_at_once() == 0
    job = queue.get(job_id).blocking()
    assert (job.status, job.attempts) == ("pending", 0)


@sqlite_only
def test_code_that_cannot_be_cancelled_does_not_keep_the_process_alive(queue, start):
    worker = start("work", *APP, QUEUETY_SHUTDOWN_GRACE=0)
    started(queue, "deaf"), started(queue, "in_thread")
    assert worker.stop() == 0
    assert "lease expires" in worker.output


@pytest.mark.slow
@sqlite_only
def test_a_blocked_event_loop_does_not_keep_the_process_alive(queue, start):
    worker = start("work", *APP, QUEUETY_SHUTDOWN_GRACE=0)
    started(queue, "blocking")
    assert worker.stop() == 0
    assert "did not stop in time" in worker.output


def test_a_killed_worker_loses_nothing(cli, queue, start, database):
    ids = queue.batch([{"handler": "gated"}] * 20).blocking()
    worker = start("work", *APP, "--concurrency", 5)
    until(lambda: len([*Path().glob("started-*")]) == 5)
    os.kill(worker.pid, signal.SIGKILL)
    worker.wait()
    assert cli("recover").out == "Recovered 0 jobs.\n"

    async def outlive_the_lease():
        async with database.app() as app:
            await advance(app, 31)

    asyncio.run(outlive_the_lease())
    assert cli("health").code == 1
    assert cli("recover").out == "Recovered 5 jobs.\n"
    Path("gate").touch()
    cli("flush", *APP)
    assert [result(queue, job_id) for job_id in ids] == [os.getpid()] * 20


@sqlite_only
def test_a_worker_serves_metrics(queue, start):
    worker = start("work", *APP, "--metrics-port", 0)
    address = worker.says(r"serving metrics on (127\.0\.0\.1:\d+)\n")[1]
    worker_pids(queue, 1)
    page = httpx.get(f"http://{address}/metrics", trust_env=False, timeout=PATIENCE).text
    assert 'queuety_workers{queue="default"} 1.0' in page
    assert worker.stop() == 0


@sqlite_only
def test_resources_that_fail_end_the_worker_with_one_line(cli, queue, monkeypatch):
    monkeypatch.setenv("BREAK_RESOURCES", "yes")
    refusal = cli("work", *APP).refusal(1)
    assert "RuntimeError: cannot reach redis://user:***@cache/0" in refusal
    assert "jobs.py, line" in refusal


def test_flush_keeps_to_its_queues_and_waits_for_retries_only_if_asked(cli, queue):
    queue.dispatch("echo").on_queue("other").blocking()
    queue.dispatch("echo").on_queue("later").delay(3600).blocking()
    flaky = queue.dispatch("flaky").blocking()
    flushed = cli("flush", *APP, "--queue", "default", "--wait")
    assert flushed.out == "Ran 2 attempts. Now 0 pending, 0 buried.\n"
    assert queue.get(flaky).blocking().status == "completed"
    assert cli("flush", *APP).out == "Ran 1 attempt. Now 1 pending, 0 buried.\n"


@sqlite_only
def test_a_flush_that_is_stopped_fails_and_returns_its_jobs(queue, start):
    job_id = queue.dispatch("gated").blocking()
    flush = start("flush", *APP, QUEUETY_SHUTDOWN_GRACE=0)
    until(Path(f"started-{job_id}").exists)
    assert flush.stop() == 1
    assert queue.get(job_id).blocking().status == "pending"


@sqlite_only
def test_uvloop_is_used_if_it_is_installed(cli, queue, monkeypatch):
    def event_loop():
        job_id = queue.dispatch("event_loop").blocking()
        cli("flush", *APP)
        return result(queue, job_id)

    assert event_loop() == "uvloop"
    monkeypatch.setitem(sys.modules, "uvloop", None)
    assert event_loop().startswith("asyncio")


@sqlite_only
@pytest.mark.parametrize("command", ["work", "flush"])
def test_a_jobs_child_processes_end_on_sigterm(queue, start, command):
    job_id = queue.dispatch("pool").blocking()
    start(command, *APP)
    assert result(queue, job_id) == [3, 2, 1]


@sqlite_only
@pytest.mark.parametrize("uvloop", [True, False])
def test_sys_exit_in_a_jobs_task_fails_only_that_attempt(cli, queue, monkeypatch, uvloop):
    if not uvloop:
        monkeypatch.setitem(sys.modules, "uvloop", None)
    culprit, later = queue.batch([{"handler": "exits"}, {"handler": "echo"}]).blocking()
    assert cli("flush", *APP, "--concurrency", 1).code == 0
    assert [error.type for error in queue.get(culprit).blocking().errors] == ["SystemExit"]
    assert result(queue, later) == {}


@sqlite_only
def test_no_retry_overlaps_the_thread_of_an_attempt_that_timed_out(cli, queue):
    queue.dispatch("overlaps").blocking()
    assert cli("flush", *APP).out.startswith("Ran 3 attempts")
    assert Path("threads").read_text() == "()()()"
