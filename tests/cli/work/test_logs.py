import json
from pathlib import Path

import pytest

from tests.cli.processes import APP, sqlite_only
from tests.support.queues import PATIENCE

pytestmark = sqlite_only


def entries(cli, *options):
    log = cli("flush", *APP, "--log-format", "json", *options).err
    return [json.loads(line) for line in log.splitlines()]


def test_json_has_the_jobs_fields_and_its_traceback(cli, queue):
    job_id = queue.dispatch("fail").on_queue("mail").blocking()
    (entry,) = entries(cli)
    fields = {"job_id": job_id, "handler": "fail", "queue": "mail", "attempt": 1, "level": "error"}
    assert entry.items() >= fields.items()
    assert "raise ValueError" in entry["traceback"]


def test_debug_adds_completed_jobs_but_never_a_payload(cli, queue):
    queue.dispatch("echo").blocking()
    assert entries(cli) == []
    job_id = queue.dispatch("echo", {"card": "top secret"}).blocking()
    log = entries(cli, "--log-level", "DEBUG")
    assert job_id in [entry.get("job_id") for entry in log]
    assert "top secret" not in str(log)


def test_the_applications_own_records_are_logged_without_passwords(cli, queue):
    queue.dispatch("talk").blocking()
    (entry,) = entries(cli)
    assert (entry["logger"], entry["order"]) == ("shop", 7)
    assert entry["message"] == "using postgresql://shop:***@db/shop"
    queue.dispatch("talk").blocking()
    assert cli("flush", *APP).err.endswith("] using postgresql://shop:***@db/shop\n")


def test_an_error_that_ends_the_worker_is_json_too(cli, queue):
    refusal = cli("work", *APP, "--queue", "a,,b", "--log-format", "json").refusal(2)
    assert "queue" in json.loads(refusal)["message"]


FILE = {"class": "logging.FileHandler", "filename": "app.log"}
TO_A_FILE = {"version": 1, "handlers": {"file": FILE}, "root": {"handlers": ["file"]}}


def flush_with(start, setup, *options):
    Path("shop.py").write_text(f"import logging.config\nfrom tests.cli.jobs import app\n{setup}\n")
    Path("app.log").touch()
    flush = start("flush", "--app", "shop:app", *options)
    flush.wait(PATIENCE)
    return flush.output, Path("app.log").read_text()


@pytest.mark.parametrize(
    ("setup", "on_stderr", "in_the_file"),
    [
        ("logging.basicConfig(filename='app.log')", 0, 1),
        ("logging.basicConfig(filename='app.log', force=True)", 0, 1),
        (f"logging.config.dictConfig({TO_A_FILE})", 0, 1),
        ("logging.getLogger('queuety_async').addHandler(logging.FileHandler('app.log'))", 0, 1),
        ("logging.getLogger().addHandler(logging.StreamHandler())", 1, 0),
        ("logging.basicConfig(format='%(message)s')", 1, 0),
        ("logging.getLogger('queuety_async').addHandler(logging.NullHandler())", 1, 0),
        ("logging.config.dictConfig({'version': 1})", 1, 0),
        ("logging.basicConfig(level=logging.CRITICAL)", 0, 0),
        ("logging.basicConfig(filename='app.log'); logging.basicConfig(level=99)", 0, 1),
        ("if not logging.root.hasHandlers(): logging.basicConfig(filename='app.log')", 0, 1),
        (f"app.register('set_up', lambda _: logging.config.dictConfig({TO_A_FILE}))", 0, 1),
    ],
)
def test_each_line_appears_once_where_the_application_wants_it(
    queue, start, setup, on_stderr, in_the_file
):
    first = [queue.dispatch("set_up")] if "set_up" in setup else []
    queue.chain([*first, queue.dispatch("fail")]).blocking()
    logs = flush_with(start, setup)
    assert [log.count("is buried") for log in logs] == [on_stderr, in_the_file]


def test_the_options_apply_to_an_application_that_only_sets_a_level(queue, start):
    queue.dispatch("echo").blocking()
    options = "--log-level", "debug", "--log-format", "json"
    output, _ = flush_with(start, "logging.basicConfig(level=logging.ERROR)", *options)
    assert '"message": "job 1 (echo) completed"' in output


def test_an_error_that_ends_the_command_also_reaches_the_terminal(queue, start):
    logs = flush_with(start, "logging.basicConfig(filename='app.log'); raise OSError('no luck')")
    assert [log.count("no luck") for log in logs] == [1, 1]
