import json

from tests.cli.processes import APP, sqlite_only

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
