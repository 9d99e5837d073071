import asyncio

import pytest

from tests.cli.jobs import Resize, Review
from tests.cli.processes import APP, sqlite_only

JSON = ("--format", "json")


def status(queue, job_id):
    return queue.get(job_id).blocking().status


def test_a_job_is_cancelled_retried_and_deleted(cli, queue):
    job_id = queue.dispatch("echo").blocking()
    assert cli("cancel", job_id).out == f"Cancelled job {job_id}.\n"
    assert status(queue, job_id) == "cancelled"
    assert "is cancelled, so it cannot be cancelled" in cli("cancel", job_id).refusal(1)
    cli("retry", job_id)
    assert status(queue, job_id) == "pending"
    cli("delete", job_id)
    assert queue.jobs().blocking() == []


@sqlite_only
@pytest.mark.parametrize("command", ["inspect", "retry", "run-now", "cancel", "delete", "watch"])
@pytest.mark.parametrize("job_id", [7, 10**30])
def test_an_unknown_id_is_a_failure(cli, queue, command, job_id):
    assert cli(command, job_id).refusal(1) == f"Error: there is no job {job_id}\n"


def test_buried_jobs_are_retried_by_queue_or_all_together(cli, queue):
    for name in ("a", "b", "b"):
        queue.dispatch("fail").on_queue(name).blocking()
    cli("flush", *APP)
    assert cli("retry-buried", "--queue", "a").out == "Retried 1 buried job.\n"
    assert cli("retry-buried", *JSON).json == {"retried": 2, "skipped": 0}


def test_a_paused_queue_runs_nothing_until_it_is_resumed(cli, queue):
    queue.dispatch("echo").blocking()
    assert cli("pause", "default").out == "Paused the queue 'default'.\n"
    assert "The queue 'default' is paused." in cli("status").out
    assert cli("flush", *APP, *JSON).json["attempts"] == 0
    assert cli("resume", "default").out == "Resumed the queue 'default'.\n"
    assert cli("flush", *APP, *JSON).json["attempts"] == 1


@sqlite_only
def test_a_mistyped_queue_does_not_pass_unremarked(cli, queue):
    assert "no jobs and no worker" in cli("pause", "defualt").out
    assert "was not paused" in cli("resume", "default").out


def test_purge_spares_recent_and_buried_jobs(cli, queue):
    queue.batch([{"handler": "echo"}, {"handler": "fail"}]).blocking()
    cli("flush", *APP)
    assert cli("purge").out == "Purged 0 jobs.\n"
    assert "days" in cli("purge", "--older-than", -1).refusal(2)
    assert cli("purge", "--older-than", 0, *JSON).json == {"purged": 1}
    assert [job.status for job in queue.jobs().blocking()] == ["buried"]


def test_recount_corrects_the_counts_after_rows_were_deleted_by_hand(cli, queue, database):
    queue.dispatch("echo").blocking()
    asyncio.run(database.sql("delete from {jobs}"))
    cli("recover")
    assert queue.stats().blocking()["pending"] == 1
    assert cli("recover", "--recount").code == 0
    assert queue.stats().blocking()["pending"] == 0


def test_run_now_ends_a_delay_which_retry_does_not(cli, queue):
    job_id = queue.dispatch("echo").delay(600).blocking()
    assert "run_now" in cli("retry", job_id).refusal(1)
    assert cli("run-now", job_id).out == f"Job {job_id} is due now.\n"
    assert cli("flush", *APP, *JSON).json["attempts"] == 1


def test_a_workflow_is_retried_from_a_step(cli, queue):
    job_id = queue.dispatch(Review()).blocking()
    cli("flush", *APP)
    cli("cancel", job_id)
    assert cli("retry", job_id, "--from-step", 2).code == 0
    assert cli("inspect", job_id).row("2")[:4] == ["2", "signal", "verdict", "superseded"]


def test_status_names_the_field_that_jobs_wait_for(cli, queue, database):
    queue.dispatch(Resize(1)).blocking()
    asyncio.run(database.sql("""update {jobs} set payload = '{{"width": 1, "crop": true}}'"""))
    cli("flush", *APP)
    assert "wait for a worker that knows the field 'crop'." in cli("status").out


def test_a_workflow_is_cancelled_gracefully_and_its_output_is_watched(cli, queue):
    job_id = queue.dispatch(Review()).blocking()
    cli("flush", *APP)
    assert cli("cancel", job_id, "--graceful").out == f"Job {job_id} is being cancelled.\n"
    assert status(queue, job_id) == "pending"
    cli("flush", *APP)
    watched = cli("watch", job_id)
    assert watched.json == {
        "number": 1,
        "job_id": job_id,
        "attempt": 1,
        "step": 2,
        "value": "ready \x1b[2J✓",
    }
    assert "\x1b" not in watched.out and cli("watch", job_id, "--after", 1).out == ""


def test_many_jobs_are_counted_and_then_changed_by_one_filter(cli, queue):
    for handler, tenant in [("fail", "acme"), ("fail", "other"), ("later", "acme")]:
        queue.dispatch(handler, {"order": 1042}).with_meta(tenant=tenant).blocking()
    cli("flush", *APP)
    acme = ("--meta", "tenant = acme", "--search", "1042")
    assert cli("list", *acme, "--count").out == "2 jobs\n"
    assert cli("delete", *acme, "--dry-run").out == "Would delete 2 jobs.\n"
    assert cli("cancel", *acme, "--dry-run", *JSON).json == {"matched": 1}
    assert cli("retry-buried", *acme).out == "Retried 1 buried job.\n"
    assert cli("cancel", *acme).out == "Cancelled 2 jobs.\n"
    assert cli("delete", *acme, *JSON).json == {"deleted": 2}
    assert [job.id for job in queue.jobs().blocking()] == [2]
    for arguments in (
        ["cancel"],
        ["delete", "--dry-run"],
        ["delete", 2, *acme],
        ["cancel", *acme, "--meta", "tenant=other"],
    ):
        assert cli(*arguments).code == 2
