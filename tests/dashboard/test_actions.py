import pytest

from tests.dashboard.visiting import PREFIX, Doomed, Double, Reviewed, form_of, visitor, words
from tests.support.latches import noop
from tests.support.queues import counts


async def test_a_job_is_cancelled_retried_and_deleted(app, client):
    job_id = await app.dispatch(Double(1))
    assert "Cancelled job 1." in words(await client.post(f"/jobs/{job_id}/cancel"))
    assert await counts(app) == {"cancelled": 1}
    assert "Retried job 1." in words(await client.post(f"/jobs/{job_id}/retry"))
    assert await counts(app) == {"pending": 1}
    response = await client.post(f"/jobs/{job_id}/delete")
    assert "Deleted job 1." in words(response)
    assert response.url.path == f"{PREFIX}/jobs"
    assert await counts(app) == {}


async def test_a_delayed_job_can_be_run_now(app, client):
    job_id = await app.dispatch(Double(1)).delay(600)
    assert "Run now" in words(await client.get(f"/jobs/{job_id}"))
    assert "Run now" not in words(await client.post(f"/jobs/{job_id}/run-now"))
    assert await app.flush() == 1


async def test_buried_jobs_are_retried_for_one_queue_or_for_all(app, client):
    await app.batch(app.dispatch(Doomed()).on_queue(queue) for queue in "abc")
    await app.flush()
    assert "Retried 1 buried job." in words(await client.post("/retry-buried", data={"queue": "a"}))
    assert await counts(app, "a") == {"pending": 1}
    assert "Retried 2 buried jobs." in words(await client.post("/retry-buried"))


async def test_a_queue_of_any_name_is_paused_and_resumed(app, client):
    name = "eu/é & co?#"
    await app.dispatch(Double(1)).on_queue(name)
    assert f"{name} Paused" in words(await client.post("/pause", data={"queue": name}))
    assert await app.flush() == 0
    await client.post("/resume", data={"queue": name})
    assert await app.flush() == 1


@pytest.mark.parametrize(("text", "value"), [('{"ok": true}', {"ok": True}), (" null ", None)])
async def test_a_signal_reaches_its_workflow(app, client, text, value):
    job_id = await app.dispatch(Reviewed())
    await app.flush()
    sent = await client.post(f"/jobs/{job_id}/signal", data={"name": "review", "payload": text})
    assert "Sent job 1 the signal 'review'." in words(sent)
    await app.flush()
    assert await app.result(job_id) == value


@pytest.mark.parametrize(
    ("path", "form", "status", "message"),
    [
        ("/jobs/1/cancel", {}, 409, "Job 1 is completed, so it cannot be cancelled"),
        ("/jobs/2/retry", {}, 404, "There is no job 2"),
        ("/jobs/1/signal", {"name": "go", "payload": "{oops"}, 400, "payload is not JSON"),
        ("/jobs/1/signal", {"name": "go", "payload": "[" * 9999}, 400, "payload is not JSON"),
        ("/jobs/1/signal", {"name": "go", "payload": "1" * 2**21}, 413, "1 MiB at most"),
        ("/jobs/1/signal", {"payload": "1"}, 400, "name must be a non-empty string"),
        ("/jobs/1/signal", {"name": "go", "payload": " "}, 400, "to send nothing, type null"),
        ("/cancel-all", {}, 400, "filter them first"),
        ("/delete-all", {"meta": "acme"}, 400, "as key=value"),
        ("/limits/set", {"name": "group:a", "capacity": "-1"}, 400, "whole number"),
        ("/pause", {}, 400, "must be a non-empty string"),
    ],
)
async def test_a_change_that_cannot_be_made_says_why(sqlite_app, path, form, status, message):
    await sqlite_app.dispatch(Double(1))
    await sqlite_app.flush()
    async with visitor(sqlite_app) as client:
        assert message in words(await client.post(path, data=form), status)


async def test_a_link_cannot_put_its_own_words_in_a_notice(sqlite_app):
    async with visitor(sqlite_app) as client:
        for query in ("done=ring+us", "notice=ring+us"):
            assert "ring us" not in words(await client.get(f"/?{query}"))


async def test_an_answer_from_an_old_page_is_refused_and_a_workflow_can_run_again(app, client):
    job_id = await app.dispatch(Reviewed())
    await app.flush()
    assert 'name="step" value="2"' in (await client.get(f"/jobs/{job_id}")).text
    answer = {"name": "review", "awaited": "review", "step": "2", "payload": "1"}
    sent = [await client.post(f"/jobs/{job_id}/signal", data=answer) for _ in range(2)]
    assert [response.status_code for response in sent] == [200, 409]
    await app.flush()
    again = await client.post(f"/jobs/{job_id}/retry", data={"from_step": "1"})
    assert "superseded" in words(again).lower()


async def test_a_bulk_action_leaves_out_jobs_that_ended_after_its_page(app, client):
    await app.batch([Doomed(), Doomed()])
    await app.flush()
    page = await client.get("/jobs?status=buried")
    await app.retry(1)
    await app.flush()
    retry = form_of(page, "/retry-buried")
    assert "Retried 1 buried job." in words(await client.post("/retry-buried", data=retry))
    await app.flush()
    for path in ("/retry-buried", "/delete-all"):
        assert "nothing was done" in words(await client.post(path, data=form_of(page, path)), 409)
    assert await counts(app) == {"buried": 2}


async def test_one_page_releases_a_limit_once(app, client):
    app.register("call", noop, rate_limit=(2, 3600, "api"))
    await app.batch([{"handler": "call"}] * 9)
    await app.flush()
    form = form_of(await client.get("/limits"), "/limits/release")
    for status, started in ((200, 2), (409, 0)):
        assert (await client.post("/limits/release", data=form)).status_code == status
        assert await app.flush() == started
