import asyncio
import html
import re
import tracemalloc

import pytest

from queuety_async import Queuety, StorageUnavailable, current_job
from queuety_async.dashboard.listing import PAGE_SIZE
from tests.dashboard.visiting import PAGES, SITE, Doomed, Double, Reviewed, form_of, visitor, words
from tests.support.queues import advance, eventually, reaches


def listed(response):
    assert response.status_code == 200
    return [int(found) for found in re.findall(r'<tr id="job-(\d+)"', response.text)]


def link(response, text):
    return SITE + html.unescape(re.search(rf'href="([^"]+)">{text}<', response.text)[1])


async def test_an_empty_queue_says_how_to_begin(client):
    assert "No queues yet" in words(await client.get("/"))
    assert "No jobs yet" in words(await client.get("/jobs"))
    assert "No worker is running" in words(await client.get("/workers"))
    assert "No schedules" in words(await client.get("/schedules"))


async def test_the_overview_counts_each_queue_and_handler(app, client):
    await app.batch([Double(1), Double(2), Double(3), Doomed()])
    await app.flush()
    await app.batch([app.dispatch(Double(n)).delay(600) for n in range(2)])
    for period in ("15m", "1h", "6h", "24h"):
        page = words(await client.get("/", params={"period": period}))
        assert "default No worker 2 0 3 1 0" in page
        assert "3 completed" in page
        assert "1 failed, 25% of attempts" in page
        assert "visiting.Double 3 0%" in page
        assert "visiting.Doomed 0 100%" in page
        assert "1 job failed for good" in page


async def test_the_overview_names_what_nobody_serves(app, client):
    async with app.worker():
        assert "Healthy" in words(await client.get("/"))
        await app.dispatch("from.the.future")
        await app.dispatch(Double(1)).on_queue("forgotten")
        page = words(await client.get("/"))
    assert "Needs attention" in page
    assert "No live worker serves the queue 'forgotten', which has 1 pending job." in page
    assert "No live worker on the queue 'default' has the handler 'from.the.future'." in page


async def test_the_overview_says_when_a_served_queue_is_behind(database):
    app = database.app(stale_timeout=3600, shutdown_grace=0)
    app.register("stuck", stuck)
    async with app.worker(concurrency=1), visitor(app) as client:
        await reaches(app, await app.dispatch("stuck"), "processing")
        await app.dispatch("stuck")
        assert "Healthy" in words(await client.get("/"))
        await advance(app, 600)
        assert "'default' is behind: a job has waited 10 min" in words(await client.get("/"))


async def stuck(payload):
    await current_job().progress(3, 4, "nearly there")
    await asyncio.Event().wait()


async def test_a_running_job_shows_its_progress_its_worker_and_the_limit_it_fills(database):
    app = database.app(shutdown_grace=0)
    app.register("stuck", stuck, concurrency_group="gpu", concurrency_limit=1)
    async with app.worker(concurrency=7), visitor(app) as client:
        first, _, last = await app.batch([app.dispatch("stuck") for _ in range(3)])

        async def shows(path, text):
            return text in words(await client.get(path))

        await eventually(lambda: shows(f"/jobs/{first}", "3 of 4 · nearly there"))
        await eventually(lambda: shows("/", "group 'gpu' 1 of 1 in use 2 jobs held"))
        assert await shows(f"/jobs/{last}", "is held by the concurrency limit of group 'gpu'")
        assert await shows("/workers", "1 alive, with 7 slots")


async def test_jobs_are_filtered_by_status_queue_handler_and_meta(app, client):
    buried = await app.dispatch(Doomed()).with_meta(tenant="acme", city="St. John's, a=b")
    done = await app.dispatch(Double(1)).on_queue("sums").with_meta(tenant="acme")
    await app.flush()
    waiting = await app.dispatch("later").with_meta(tenant="other")

    async def found(**filters):
        return listed(await client.get("/jobs", params=filters))

    assert await found(queue="", handler="", meta="") == [waiting, done, buried]
    assert await found(status="buried") == [buried]
    assert await found(queue="sums") == [done]
    assert await found(handler="later") == [waiting]
    assert await found(meta="tenant=acme") == [done, buried]
    assert await found(meta="tenant=acme city=Paris") == []
    assert await found(meta="tenant=acme", status="completed") == [done]
    by_city = link(await client.get(f"/jobs/{buried}"), "St. John&#39;s, a=b")
    assert listed(await client.get(by_city)) == [buried]


async def test_paging_keeps_the_filter_and_shows_each_job_once(app, client):
    ids = await app.batch(
        app.dispatch(Double(n)).on_queue(["a&b", "c"][n % 2]) for n in range(4 * PAGE_SIZE)
    )
    first = await client.get("/jobs", params={"queue": "a&b"})
    second = await client.get(link(first, "Older"))
    assert listed(first) + listed(second) == ids[::2][::-1]
    assert "Older" not in words(second)


async def test_a_job_shows_its_payload_result_and_each_attempts_traceback(app, client):
    @app.handler("flaky", backoff=[0])
    async def flaky(payload):
        if (attempt := current_job().attempt) < 3:
            raise ValueError(f"mishap {attempt}")
        return {"total": 42}

    job_id = await app.dispatch("flaky", {"order": 7})
    await app.flush(wait=True)
    page = words(await client.get(f"/jobs/{job_id}"))
    assert 'Payload { "order": 7 }' in page
    assert 'Result { "total": 42 }' in page
    assert "Attempts 3 of 3" in page
    assert page.count("Traceback (most recent call last)") == 2
    assert page.index("ValueError: mishap 2") < page.index("ValueError: mishap 1")


async def test_a_job_links_to_its_parent_children_and_dependencies(app, client):
    @app.handler("parent")
    async def parent(payload):
        return await app.dispatch(Double(1)).delay(600)

    parent_id = await app.dispatch("parent")
    await app.flush()
    child = await app.result(parent_id)
    dependant = await app.dispatch(Double(2)).after(child)
    assert listed(await client.get(f"/jobs/{parent_id}")) == [child]
    assert f"Parent #{parent_id} Needed by #{dependant}" in words(
        await client.get(f"/jobs/{child}")
    )
    assert f"Waits for #{child}" in words(await client.get(f"/jobs/{dependant}"))


async def test_a_workflow_shows_its_steps_and_budget(app, client):
    job_id = await app.dispatch(Reviewed())
    await app.flush()
    page = words(await client.get(f"/jobs/{job_id}"))
    assert "Double · 2 of 2 completed" in page
    assert re.search(r"Wait for the signal review \S+ m?s Waiting", page)
    assert "2 of 10 cost units used" in page


async def test_schedules_show_when_they_run(app, client):
    app.schedule(Double(1), cron="0 6 * * *", tz="Europe/Berlin", name="morning")
    app.schedule(Double(2), every=300, name="often", queue="sums")
    page = words(await client.get("/schedules"))
    assert "0 6 * * * Europe/Berlin" in page
    assert "Every 5 min sums" in page
    assert "No live worker declares it" in page


async def test_huge_payloads_and_results_are_cut(app, client):
    @app.handler("echo")
    async def echo(payload):
        return payload

    job_id = await app.dispatch("echo", {"blob": "x" * 2_000_000})
    await app.flush()
    page, listing = await client.get(f"/jobs/{job_id}"), await client.get("/jobs")
    assert words(page).count("Cut at 20,000 characters") == 2
    assert '{"blob":' in words(listing)
    assert len(page.content) < 60_000
    assert len(listing.content) < 10_000


async def test_a_list_never_holds_its_jobs_whole_payloads(sqlite_app):
    await sqlite_app.batch(sqlite_app.dispatch("echo", {"blob": "x" * 10**6}) for _ in range(10))
    async with visitor(sqlite_app) as client:
        await client.get("/jobs")  # compiles the templates
        tracemalloc.start()
        try:
            assert len(listed(await client.get("/jobs"))) == 10
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < 5 * 10**6


async def test_a_page_stays_small_however_many_queues_and_limits_there_are(sqlite_app):
    await sqlite_app.batch(
        sqlite_app.dispatch(Double(n)).on_queue(f"q{n // 2}").concurrency_group(f"g{n // 2}", 1)
        for n in range(600)
    )
    async with visitor(sqlite_app) as client:
        page = words(await client.get("/"))
    assert "Showing 100 of 300 queues" in page
    assert page.count("Concurrency limit of group") == 20


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/jobs/7", 404, "There is no job 7."),
        (f"/jobs/{10**25}", 404, "There is no job"),
        ("/find?id=%237", 404, "There is no job 7."),
        ("/find?id=seven", 400, "whole number, not 'seven'"),
        ("/jobs?before=-1", 400, "whole number"),
        ("/jobs?status=burried", 400, "no status 'burried'"),
        ("/jobs?meta=acme", 400, "as key=value"),
        ("/jobs?meta=a%3D%22b", 400, "as key=value"),
        ("/jobs?queue=%00", 400, "control character"),
        ("/?period=1y", 400, "one of 15m, 1h, 6h, 24h"),
        ("/nowhere", 404, "no such page"),
        ("/static/nothing.css", 404, "no such page"),
    ],
)
async def test_a_bad_address_gets_a_page_that_names_the_cause(sqlite_app, path, status, message):
    async with visitor(sqlite_app) as client:
        assert message in words(await client.get(path), status)


async def test_an_app_that_is_not_open_is_said_to_be_so():
    async with visitor(Queuety("sqlite:///:memory:")) as client:
        for path in PAGES:
            assert "The app is not open" in words(await client.get(path), 409)


async def test_an_outage_is_a_503(sqlite_app, monkeypatch):
    def unavailable():
        raise StorageUnavailable("the connection was refused")

    monkeypatch.setattr(sqlite_app, "health", unavailable)
    async with visitor(sqlite_app) as client:
        assert "The connection was refused." in words(await client.get("/"), 503)


async def test_a_search_says_how_far_it_looked_and_acts_only_that_far(app, client, monkeypatch):
    monkeypatch.setattr("queuety_async.admin.scans._FIRST_WINDOW", 3)
    monkeypatch.setattr("queuety_async.dashboard.listing._SECONDS_TO_LIST", 1e-9)
    await app.batch(Double(n) for n in (777, 1, 2, 3, 777))
    page = await client.get("/jobs?search=777")
    assert listed(page) == [5] and "as far as job 2" in words(page)
    assert listed(await client.get(link(page, "Older"))) == [1]
    fields = form_of(page, "/cancel-all")
    assert "Cancelled 1 job." in words(await client.post("/cancel-all", data=fields))
    assert (await app.get(1)).status == "pending"
