import re
import sys
from pathlib import Path

import pytest
from rich.cells import cell_len

from tests.cli.jobs import HOSTILE, Review
from tests.cli.processes import APP, on_a_terminal, sqlite_only, worker_pids

JSON = ("--format", "json")


def send(queue, *handlers, on="default"):
    return [queue.dispatch(handler).on_queue(on).blocking() for handler in handlers]


def test_status_counts_each_queue_and_flags_those_that_nobody_serves(cli, queue):
    send(queue, "echo", "echo", "fail")
    cli("flush", *APP)
    send(queue, "echo", on="mail")
    shown = cli("status")
    assert shown.row("default") == ["default", "0", "0", "2", "1", "0", "-", "0"]
    assert shown.row("(all)") == ["(all)", "1", "0", "2", "1", "0"]
    assert "No live worker serves the queue 'mail', which has 1 pending job." in shown.out
    assert "'default'" not in shown.out
    data = cli("status", "--queue", "mail", *JSON).json
    assert (data["totals"]["pending"], data["totals"]["completed"]) == (1, 0)
    assert data["queues"][0]["oldest_wait"] > 0


@sqlite_only
def test_status_shows_workers_and_flags_handlers_that_none_has(cli, queue, start):
    start("work", *APP)
    (pid,) = worker_pids(queue, 1)
    send(queue, "unheard-of")
    shown = cli("status").out
    assert re.search(rf":{pid} +default +100 .* alive", shown)
    assert "No live worker on the queue 'default' has the handler 'unheard-of'." in shown


def test_list_filters_and_pages(cli, queue):
    first, failed, third = send(queue, "echo", "fail", "echo")
    labelled = queue.dispatch("echo").on_queue("mail").with_meta(tenant="a").blocking()
    cli("flush", *APP)

    def listed(*options):
        return [job["id"] for job in cli("list", *options, *JSON).json]

    assert listed("--status", "BURIED") == listed("--handler", "fail") == [failed]
    assert listed("--queue", "mail") == listed("--meta", "tenant=a") == [labelled]
    assert f"--before {third}." in cli("list", "--limit", 2).out
    assert listed("--before", third) == [failed, first]
    assert cli("list").row(str(failed))[1:5] == ["fail", "default", "buried", "1/1"]


def test_inspect_shows_each_failed_attempt_with_its_traceback(cli, queue):
    (job_id,) = send(queue, "fail")
    cli("flush", *APP)
    cli("retry", job_id)
    cli("flush", *APP)
    shown = cli("inspect", job_id)
    assert re.findall(r"Attempt (\d) failed", shown.out) == ["1", "2"]
    assert shown.out.count("raise ValueError(HOSTILE)") == 2
    data = cli("inspect", job_id, *JSON).json
    assert (data["status"], [error["type"] for error in data["errors"]]) == (
        "buried",
        ["ValueError", "ValueError"],
    )


def test_inspect_says_why_a_job_waits(cli, queue):
    (first,) = send(queue, "echo")
    second = queue.dispatch("echo").after(first).blocking()
    shown = cli("inspect", second)
    assert shown.out.startswith(f"Job {second} waits for its dependency, job {first}")
    assert shown.row("waits") == ["waits", "for", str(first)]


def test_a_workflow_is_inspected_and_signalled(cli, queue):
    job_id = queue.dispatch(Review()).blocking()
    cli("flush", *APP)
    shown = cli("inspect", job_id)
    assert "waits for the signal 'verdict'" in shown.out
    assert shown.row("1")[:4] == ["1", "run_all", "cli.resize", "completed"]
    assert shown.row("2")[:4] == ["2", "signal", "verdict", "waiting"]
    assert "Budget: 2 of 10 cost units used." in shown.out
    assert len(cli("list", "--parent", job_id, *JSON).json) == 2
    assert cli("signal", job_id, "verdict", "--payload", "[true]").code == 0
    cli("flush", *APP)
    assert cli("inspect", job_id, *JSON).json["result"] == [True]


@sqlite_only
@pytest.mark.parametrize("command", ["status", "list", "inspect 1", "metrics"])
@pytest.mark.parametrize("output", ["table", "json"])
def test_users_text_is_shown_and_never_obeyed(cli, queue, command, output):
    queue.dispatch("fail", {"text": HOSTILE}).on_queue("[/oops]").blocking()
    send(queue, "[/oops]")
    log = cli("flush", *APP).err
    shown = cli(*command.split(), "--format", output).out
    assert "[/oops]" in shown
    assert not re.search("[\x1b\x9b\u202e😄]|^forged", shown + log, re.MULTILINE)


@sqlite_only
def test_a_huge_payload_is_cut_in_the_table_and_whole_in_json(cli, queue):
    job_id = queue.dispatch("echo", {"text": "x" * 100_000}).blocking()
    assert len(cli("inspect", job_id).out) < 6000
    assert len(cli("inspect", job_id, *JSON).json["payload"]["text"]) == 100_000


def test_metrics_gives_each_handlers_count_error_rate_and_durations(cli, queue):
    assert "No attempt has ended in the last 60 minutes." in cli("metrics").out
    send(queue, "echo", "echo", "echo", "fail")
    cli("flush", *APP)
    shown = cli("metrics")
    assert shown.row("echo")[:4] == ["echo", "3", "0", "0.0%"]
    assert shown.row("(all)")[:4] == ["(all)", "4", "1", "25.0%"]
    failing = cli("metrics", *JSON).json["handlers"]["fail"]
    assert failing["error_rate"] == 1
    assert failing["p95_seconds"] == pytest.approx(failing["mean_seconds"], rel=0.1)


def test_schedules_are_listed_from_the_code(cli, queue):
    assert cli("schedules").out == "There are no schedules.\n"
    Path("timed.py").write_text(
        "from queuety_async import Queuety\n"
        "app = Queuety()\n"
        "app.register('report', lambda payload: None)\n"
        "app.schedule('report', cron='0 9 * * *', tz='Europe/Paris')\n"
        "app.schedule('report', every=300, name='often')\n"
    )
    shown = cli("schedules", "--app", "timed:app")
    del sys.modules["timed"]
    assert "0 9 * * * (Europe/Paris)" in shown.out
    assert shown.row("often")[:5] == ["often", "report", "every", "5", "min"]
    assert "not running" in shown.out


def test_a_limit_in_the_workers_code_binds_jobs_sent_without_it(cli, queue):
    for _ in range(3):
        cli("dispatch", "limited")
    assert cli("flush", *APP, *JSON).json == {"attempts": 1, "pending": 2, "buried": 0}
    (limit,) = cli("limits", *JSON).json
    assert (limit["used"], limit["capacity"], limit["held_jobs"]) == (1, 1, 2)
    assert cli("limits").row("rate:3600:limited")[1:4] == ["1", "1", "2"]


@sqlite_only
def test_status_fits_a_terminal_of_80_columns(queue, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    send(queue, "echo", on="notifications")
    assert re.search(r"^notifications +1 ", on_a_terminal("status"), re.MULTILINE)


@sqlite_only
def test_a_long_list_has_one_aligned_and_inert_line_for_each_job(cli, queue):
    queue.batch([{"handler": "漢字\u202e" if n % 2 else "echo"} for n in range(600)]).blocking()
    heading, *lines = cli("list", "--limit", 600).out.splitlines()[:601]
    assert [int(line.split()[0]) for line in lines] == list(range(600, 0, -1))
    starts = {cell_len(line[: line.index("pending")]) for line in lines}
    assert starts == {heading.index("status")}
    assert "\u202e" not in "".join(lines)
