"""Reading the dashboard, and working it by keyboard."""

import asyncio

import pytest
from playwright.async_api import expect
from starlette.responses import HTMLResponse

from queuety_async import Signal, Sleep, current_job
from tests.dashboard.browser.driving import button, listening, notice, refresh
from tests.dashboard.visiting import PAGES, Doomed, Double, Reviewed
from tests.support.latches import explained, noop
from tests.support.processes import ROOT
from tests.support.queues import advance, counts
from tests.support.servers import serving
from tests.workflows.scripts import flushed, ran, say

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = """"'><img src=x onerror=alert(1)></pre></title>{{7*7}}"""


async def test_markup_in_names_payloads_and_errors_stays_text_and_fits_a_phone(app, home, page):
    name = MARKUP + "x" * 80

    @app.handler(name, queue=name, max_attempts=1, rate_limit=(5, 600, name))
    async def fail(payload):
        raise ValueError(name)

    app.schedule(name, cron="0 0 29 2 *", name=name)
    await app.dispatch(name, {name: name}).with_meta(**{name: name})
    await app.flush()
    await page.set_viewport_size({"width": 360, "height": 700})
    fetched = []
    page.on("response", lambda response: fetched.append(response))
    async with app.worker([name]):
        for path in PAGES:
            await page.goto(home + path)
            await expect(page.locator("main")).to_contain_text(name)
            await expect(page.locator("main img")).to_have_count(0)
            assert await page.evaluate("document.documentElement.scrollWidth") == 360, path
    assert [r.url for r in fetched if r.status >= 400 or not r.url.startswith(home)] == []


async def test_a_refresh_keeps_the_readers_scroll_and_focus(app, home, page):
    await app.batch(app.dispatch(Double(n)).on_queue(f"q{n:02}") for n in range(40))
    await page.goto(home)
    pause = button(page, "Pause q30")
    await pause.focus()
    before = await pause.bounding_box()
    assert await page.evaluate("scrollY") > 0

    await app.batch([app.dispatch(Double(1)).on_queue(name) for name in ("a", "q30", "q31b")])
    await app.delete(30)
    await refresh(page)
    await expect(page.locator("#queue-q30 td").nth(1)).to_have_text("2")
    names = [queue.name for queue in await app.queues()]
    await expect(page.locator("#queues tbody .name")).to_have_text(names)
    await expect(pause).to_be_focused()
    assert (await pause.bounding_box())["y"] == pytest.approx(before["y"], abs=before["height"] * 2)

    await page.keyboard.press("Enter")
    await expect(notice(page)).to_contain_text("Paused the queue 'q30'")
    assert [queue.name for queue in await app.queues() if queue.paused] == ["q30"]


async def test_a_half_typed_signal_survives_a_refresh_and_is_then_sent(app, home, page):
    job_id = await app.dispatch(Reviewed())
    await app.flush()
    await page.goto(f"{home}/jobs/{job_id}")
    await page.get_by_label("JSON").fill('{"path": "a')
    await app.signal(job_id, "early")
    await refresh(page)
    await expect(page.locator("#unread")).to_contain_text("early")
    await page.keyboard.type('/b"}\n')
    await expect(notice(page)).to_have_text("Sent job 1 the signal 'review'.")

    await app.flush()
    await refresh(page)
    await expect(page.locator("#result")).to_contain_text('"path": "a/b"')
    await expect(page.locator("#live")).to_be_hidden()


async def test_refreshing_can_be_paused_and_says_when_it_fails(app, home, page):
    await page.goto(home)
    await button(page, "Live").click()
    await app.dispatch(Double(1))
    await page.clock.fast_forward(61_000)
    await expect(page.get_by_text("No queues yet")).to_be_visible()
    await button(page, "Paused").click()
    await expect(page.locator("#queue-default")).to_be_visible()

    await page.context.set_offline(True)
    await refresh(page)
    await expect(button(page, "Offline")).to_be_visible()
    await expect(page.locator("#queue-default")).to_be_visible()
    await page.context.set_offline(False)
    await refresh(page)
    await expect(button(page, "Live")).to_be_visible()


@pytest.mark.parametrize(
    ("path", "asks", "confirms", "after"),
    [
        ("/jobs/1", "Delete", "Delete job", {"pending": 1}),
        ("/jobs/2", "Cancel", "Cancel job", {"buried": 1, "cancelled": 1}),
        ("/jobs?status=buried", "Retry this one", "Retry it", {"pending": 2}),
    ],
)
async def test_a_destructive_action_asks_first(app, home, page, path, asks, confirms, after):
    await app.batch([Doomed(), app.dispatch(Double(1)).delay(600)])
    await app.flush()
    await page.goto(home + path)
    await button(page, asks).press("Enter")
    await expect(button(page, "Go back")).to_be_focused()
    await page.keyboard.press("Escape")
    await expect(button(page, asks)).to_be_focused()
    assert await counts(app) == {"buried": 1, "pending": 1}

    await button(page, asks).click()
    await button(page, confirms).click()
    await expect(notice(page)).to_be_visible()
    assert await counts(app) == after


async def test_the_keyboard_finds_a_job_and_the_address_drops_its_token(app, home, page):
    job_id = await app.dispatch(Double(1))
    await page.goto(f"{home}/?period=6h&token=secret")
    await expect(page).to_have_url(f"{home}/?period=6h")
    await page.keyboard.type(f"/{job_id}\n")
    await expect(page).to_have_url(f"{home}/jobs/{job_id}")


async def test_a_form_on_another_origin_changes_nothing(app, home, page):
    job_id = await app.dispatch(Double(1))
    form = HTMLResponse(f'<form method="post" action="{home}/jobs/{job_id}/delete"><button>Go')
    async with listening(form) as elsewhere:
        await page.goto(elsewhere)
        await button(page, "Go").click()
        await expect(page.get_by_text("only from the dashboard's own pages")).to_be_visible()
    assert await counts(app) == {"pending": 1}


async def test_the_colours_follow_the_readers_system(home, page):
    await page.goto(home)
    await expect(page.locator("body")).to_have_css("background-color", "rgb(247, 248, 250)")
    await page.emulate_media(color_scheme="dark")
    await expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")


async def test_a_race_is_answered_and_a_workflow_is_cancelled_gracefully(app, home, page):
    async def script(flow):
        await flow.race(yes=Signal("yes"), no=Signal("no"), late=Sleep(600))
        try:
            await flow.sleep(600)
        finally:
            await flow.step(say, "tidied")

    await page.goto(f"{home}/jobs/{await flushed(app, script)}")
    await page.get_by_label("Signal").fill("no")
    await page.get_by_label("JSON").fill("null")
    await button(page, "Send signal").click()
    await expect(page.locator("#step-1")).to_contain_text("no came first")
    await app.flush()
    await button(page, "Cancel").click()
    await page.get_by_label("compensate first").check()
    await button(page, "Cancel job").click()
    await expect(notice(page)).to_contain_text("is being cancelled")
    await app.flush()
    await refresh(page)
    await expect(page.locator("#step-2")).to_contain_text("cancelled", ignore_case=True)
    assert ran.pop() == "tidied"


@pytest.mark.parametrize(
    ("choice", "words", "status"),
    [
        ("Approve", "order 1042 was refunded", "completed"),
        ("Stop", "Stopped at your request", "cancelled"),
        (None, "the refund was not approved", "completed"),
    ],
)
async def test_the_example_agent_streams_its_answer(app, database, page, choice, words, status):
    examples = ROOT / "examples"
    async with serving("agent.py", cwd=examples, env=database.env) as (_, client):
        await page.goto(str(client.base_url))
        await button(page, "Ask").click()
        await expect(page.locator("main")).to_contain_text("I suggest a refund. Refund order 1042?")
        if choice is None:
            await explained(app, 1, "the first of")
            await advance(app, 61)
        else:
            await button(page, choice).click()
        await expect(page.locator("main")).to_contain_text(f"The run is {status}.")
        await expect(page.locator("main")).to_contain_text(words)
        assert (await client.get("/runs/99/events")).status_code == 404
    assert all(limit.used < 200 for limit in await app.limits())


async def test_a_chart_is_read_by_keyboard_and_by_handler(app, home, page):
    app.register("sms.send", noop)
    await app.batch([Double(1), Double(2), {"handler": "sms.send"}])
    await app.flush()
    await page.goto(f"{home}/?period=24h")
    await page.get_by_label("Handler to chart").select_option("sms.send")
    await button(page, "Chart").click()
    await page.wait_for_url(f"{home}/?period=24h&handler=sms.send")
    await expect(page.locator("#chart-throughput figcaption")).to_contain_text("1 completed")
    await page.locator("#chart-throughput svg").focus()
    reading = page.locator("#chart-throughput .reading")
    await expect(reading).to_contain_text("UTC:")
    latest = await reading.inner_text()
    await page.keyboard.press("Home")
    await expect(reading).not_to_have_text(latest)
    await page.set_viewport_size({"width": 360, "height": 700})
    await expect(page.locator("#handlers")).to_contain_text("sms.send", use_inner_text=True)


async def test_output_appears_as_it_is_written(app, home, page):
    more = asyncio.Event()

    @app.handler("write")
    async def write(payload):
        await current_job().emit("Once ")
        await more.wait()
        await current_job().emit("upon a time")
        await asyncio.Event().wait()

    job_id = await app.dispatch("write")
    async with app.worker():
        await page.goto(f"{home}/jobs/{job_id}")
        more.set()
        await expect(page.locator("#output pre")).to_have_text("Once upon a time")


async def test_a_job_leads_back_to_the_page_of_the_list_that_led_to_it(app, home, page):
    await app.batch(Double(n) for n in range(120))
    await page.goto(f"{home}/jobs?handler=double")
    for name in ("Older", "#70", "← Jobs", "Older", "Newer"):
        await page.get_by_role("link", name=name, exact=True).click()
    await expect(page.locator("tbody tr").first).to_have_id("job-70")
    await expect(page.get_by_label("Handler")).to_have_value("double")
