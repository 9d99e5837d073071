import os
import signal
import subprocess
from pathlib import Path

import pytest

from queuety_async import Priority
from tests.cli.jobs import Review
from tests.cli.processes import APP, on_a_terminal, sqlite_only
from tests.support.queues import PATIENCE


def payloads(queue):
    return [job.payload for job in reversed(queue.jobs(limit=10_000).blocking())]


def from_file(cli, content, *options, handler="echo"):
    Path("in.jsonl").write_bytes(content)
    return cli("dispatch", handler, "--from", "in.jsonl", *options)


def test_dispatch_prints_the_id_of_a_job_with_all_its_options(cli, queue):
    options = "--queue media --priority HiGh --delay 1.5m --max-attempts 7 --meta tenant=a=b"
    outcome = cli("dispatch", "echo", "--payload", '{"id": 7}', *options.split())
    job = queue.get(int(outcome.out)).blocking()
    assert (job.handler, job.payload, job.queue) == ("echo", {"id": 7}, "media")
    assert (job.priority, job.max_attempts, job.meta) == (Priority.HIGH, 7, {"tenant": "a=b"})
    assert (job.available_at - job.created_at).total_seconds() == pytest.approx(90, abs=0.01)


@sqlite_only
def test_a_priority_may_be_a_number(cli, queue):
    job_id = cli("dispatch", "echo", "--priority", 3, "--format", "json").json["id"]
    assert queue.get(job_id).blocking().priority == Priority.URGENT


@sqlite_only
def test_with_the_app_a_class_checks_the_payload_and_chooses_the_queue(cli, queue):
    assert "width" in cli("dispatch", "cli.resize", *APP, "--payload", '{"width": "a"}').refusal(2)
    cli("dispatch", "cli.resize", *APP, "--payload", '{"width": 2}')
    assert [job.queue for job in queue.jobs().blocking()] == ["media"]


@sqlite_only
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--payload", "{id: 7}"], "not valid JSON"),
        (["--payload", "null"], "must be a JSON object"),
        (["--payload", '{"price": NaN}'], "price"),
        (["--priority", "4"], "low, normal, high, urgent"),
        (["--delay", "-5"], "--delay"),
        (["--queue", "a,b"], "comma"),
        (["--from", "missing.jsonl"], "missing.jsonl"),
        (["--from", "-", "--payload", "{}"], "together"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_stored(cli, queue, options, named):
    assert named in cli("dispatch", "echo", *options).refusal(2)
    assert payloads(queue) == []


def test_a_file_becomes_one_job_a_line_in_order(cli, queue):
    content = b"".join(b'{"n": %d}\n' % n for n in range(2500))
    report = from_file(cli, content, "--queue", "bulk", "--format", "json").json
    assert report["count"] == len(report["ids"]) == 2500
    assert queue.stats("bulk").blocking()["pending"] == 2500
    assert payloads(queue) == [{"n": n} for n in range(2500)]


@sqlite_only
def test_a_file_may_have_byte_order_marks_blank_lines_and_any_line_ends(cli, queue):
    content = '\ufeff{"a": "é\u2028"}\r\n\r\n  \n\ufeff{"a": 2}\r{"a": 3}'
    assert from_file(cli, content.encode()).out == "Dispatched 3 jobs.\n"
    assert payloads(queue) == [{"a": "é\u2028"}, {"a": 2}, {"a": 3}]


@sqlite_only
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"a": 1,}', "not valid JSON"),
        (b"null", "must be a JSON object"),
        (b'[{"a": 1}]', "must be a JSON object"),
        (b'{"a": "\xe9"}', "not UTF-8"),
        (b'{"price": 1e999}', "price"),
        pytest.param(b'{"a":' * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_stored(cli, queue, line, cause):
    refusal = from_file(cli, b"{}\n\n" + line + b"\n{}\n").refusal(1)
    assert "in.jsonl, line 3" in refusal
    assert cause in refusal
    assert payloads(queue) == []


@sqlite_only
@pytest.mark.parametrize("good_lines", [999, 1000, 12_000])
def test_the_line_at_fault_is_found_far_into_a_file(cli, queue, monkeypatch, good_lines):
    monkeypatch.setenv("QUEUETY_MAX_PAYLOAD_BYTES", "20")
    content = b"{}\n" * good_lines + b'{"text": "longer than twenty bytes"}\n{}\n'
    assert f"line {good_lines + 1}: " in from_file(cli, content).refusal(1)
    assert payloads(queue) == []


@sqlite_only
def test_a_bad_option_is_not_blamed_on_a_line(cli, queue):
    assert "line" not in from_file(cli, b"{}\n", "--priority", "top").refusal(2)


@sqlite_only
def test_payloads_can_come_through_a_pipe(queue, start):
    command = start("dispatch", "echo", "--from", "-", stdin=subprocess.PIPE)
    command.communicate('{"a": "é"}\n{"a": 2}\n'.encode(), PATIENCE)
    assert payloads(queue) == [{"a": "é"}, {"a": 2}]


@sqlite_only
def test_ctrl_c_in_the_middle_of_a_pipe_stores_nothing(queue, start):
    command = start("dispatch", "echo", "--from", "-", stdin=subprocess.PIPE)
    command.stdin.write(b"{}\n" + b"\n" * 200_000)  # more than a pipe holds, so it is being read
    command.stdin.flush()
    os.kill(command.pid, signal.SIGINT)
    command.stdin.close()
    assert command.wait(PATIENCE) == 1
    assert command.output.strip() == "Error: interrupted"
    assert payloads(queue) == []


@sqlite_only
def test_a_terminal_gets_progress_bars(queue):
    Path("in.jsonl").write_text("{}\n" * 10)
    drawn = on_a_terminal("dispatch", "fail", "--from", "in.jsonl")
    assert all(text in drawn for text in ("Dispatching", "100%", "Dispatched 10 jobs."))
    drawn = on_a_terminal("flush", *APP)
    assert all(text in drawn for text in ("Running", "100%", "[/oops]", "Ran 10 attempts."))
    assert "\x1b[2J" not in drawn


def test_a_class_s_short_name_is_refused_and_another_unknown_name_is_warned_of(cli, queue):
    assert "did you mean cli.resize?" in cli("dispatch", "resize", *APP).refusal(2)
    assert payloads(queue) == []
    sent = cli("dispatch", "ecko", *APP)
    assert (sent.code, sent.out) == (0, "1\n")
    assert "Did you mean echo?" in sent.err


@pytest.mark.parametrize("app", [APP, ()], ids=["with the code", "without"])
def test_a_signal_to_a_job_that_is_no_workflow_is_refused(cli, queue, app):
    plain, workflow = queue.batch([{"handler": "echo"}, Review()]).blocking()
    assert "a workflow" in cli("signal", plain, "verdict", *app).refusal(1)
    assert cli("signal", workflow, "verdict", *app).code == 0
    assert "at step 2" in cli("signal", workflow, "verdict", "--step", 2, *app).refusal(1)


@sqlite_only
@pytest.mark.parametrize(
    "content", ['[{"a": 1}, {"a": "é"}]', '\ufeff\r\n [\r\n {"a": 1},\r\n\r\n {"a": "é"}\r\n]\r\n']
)
def test_a_file_may_be_a_json_array(cli, queue, content):
    assert from_file(cli, content.encode()).out == "Dispatched 2 jobs.\n"
    assert payloads(queue) == [{"a": 1}, {"a": "é"}]


@sqlite_only
@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'[{"width": 1}, null]', "item 2 must be a JSON object"),
        (b'[{"width": 1}, {"width": 1.5}]', "item 2: "),
        (b'\n[\n{"width": 1}\n{"width": 2}]', "at line 4, character 1"),
        (b"width,name\r\n1,a\r\n", "line 1 looks like CSV"),
        (b'\xef\xbb\xbf"width";"name"\n1;a\n', "line 1 looks like CSV"),
    ],
)
def test_the_fault_of_an_array_or_a_csv_file_is_named(cli, queue, content, said):
    assert said in from_file(cli, content, *APP, handler="cli.resize").refusal(1)
    assert payloads(queue) == []


@pytest.mark.parametrize("app", [APP, ()], ids=["with the code", "without"])
def test_a_whole_number_with_a_point_is_an_int(cli, queue, app):
    from_file(cli, b'{"width": 12.0}\n', "--queue", "media", *app, handler="cli.resize")
    cli("flush", *APP, "--queue", "media")
    (job,) = queue.jobs().blocking()
    assert job.status == "completed"
    assert repr(job.result) == "12"
