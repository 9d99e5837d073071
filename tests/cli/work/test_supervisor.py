import os
import signal
from pathlib import Path

import httpx
import pytest

from tests.cli.processes import APP, is_gone, result, sqlite_only, started, until, worker_pids
from tests.support.queues import PATIENCE

VERSIONED = """
from queuety_async import Queuety
app = Queuety()
app.register("version", lambda payload: {})
"""


def test_a_dead_worker_is_replaced_and_all_stop_together(queue, start):
    supervisor = start("work", *APP, "--workers", 2)
    first = worker_pids(queue, 2)
    os.kill(min(first), signal.SIGKILL)
    supervisor.says(f"{min(first)} was killed by signal 9")
    everyone = worker_pids(queue, 3)  # the dead one's lease has not expired
    assert supervisor.stop() == 0
    assert all(map(is_gone, everyone))
    assert worker_pids(queue, 1) == {min(first)}


@sqlite_only
def test_a_killed_supervisor_leaves_no_orphan_and_loses_no_job(queue, start):
    supervisor = start("work", *APP, "--workers", 2)
    pids = worker_pids(queue, 2)
    job_id = started(queue, "gated")
    supervisor.kill()
    supervisor.says("(?s)stopping: .*stopping: ")
    Path("gate").touch()
    until(lambda: all(map(is_gone, pids)))
    assert result(queue, job_id) in pids


@sqlite_only
def test_ctrl_c_to_the_whole_group_counts_as_one_signal(queue, start):
    supervisor = start("work", *APP, "--workers", 1)
    job_id = started(queue, "gated")
    os.killpg(supervisor.pid, signal.SIGINT)
    supervisor.says("stopping: ")
    Path("gate").touch()
    assert supervisor.wait(PATIENCE) == 0
    assert queue.get(job_id).blocking().status == "completed"
    assert "stopping at once" not in supervisor.output


@sqlite_only
def test_a_second_signal_reaches_the_workers(queue, start):
    supervisor = start("work", *APP, "--workers", 1, QUEUETY_SHUTDOWN_GRACE=600)
    job_id = started(queue, "gated")
    assert supervisor.stop_at_once() == 0
    assert queue.get(job_id).blocking().status == "pending"


@pytest.mark.slow
@sqlite_only
def test_a_frozen_worker_is_killed_when_its_time_is_up(queue, start):
    supervisor = start("work", *APP, "--workers", 1, QUEUETY_SHUTDOWN_GRACE=0)
    (pid,) = worker_pids(queue, 1)
    os.kill(pid, signal.SIGSTOP)
    assert supervisor.stop() == 0
    assert is_gone(pid)


@sqlite_only
def test_a_worker_that_keeps_dying_is_restarted_ever_more_slowly(queue, start):
    supervisor = start("work", *APP, "--workers", 1, BREAK_RESOURCES="yes")
    supervisor.says(r"(?s)code 1; another starts in 0\.5 s.*another starts in 1 s")
    assert supervisor.stop() == 0


@sqlite_only
def test_a_mistake_is_reported_once_and_starts_no_worker(cli, queue):
    assert "nowhere" in cli("work", "--app", "nowhere:app", "--workers", 4).refusal(2)


@sqlite_only
def test_the_supervisor_serves_the_figures_of_all_its_workers(queue, start):
    supervisor = start("work", *APP, "--workers", 2, "--metrics-port", 0)
    address = supervisor.says(r"serving metrics on (\S+)\n")[1]
    worker_pids(queue, 2)
    queue.batch([{"handler": "echo"}] * 300).blocking()
    total = 'queuety_attempts_total{handler="echo",outcome="completed",queue="default"} 300.0'
    with httpx.Client(trust_env=False, timeout=PATIENCE) as client:
        until(lambda: total in client.get(f"http://{address}/metrics").text)
    assert supervisor.stop() == 0
    assert supervisor.output.count("serving metrics") == 1


@sqlite_only
def test_reload_picks_up_an_edit_and_outlives_a_broken_one(queue, start):
    source = Path("versioned.py")
    source.write_text(VERSIONED.format(1))
    supervisor = start("work", "--app", "versioned:app", "--reload")
    assert result(queue, queue.dispatch("version").blocking()) == 1
    source.write_text(VERSIONED.format("("))
    supervisor.says("SyntaxError")
    source.write_text(VERSIONED.format(2))
    assert result(queue, queue.dispatch("version").blocking()) == 2
    assert supervisor.stop() == 0
