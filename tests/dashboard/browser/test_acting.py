"""An action happens once, to what was on screen."""

import re

import pytest
from playwright.async_api import expect

from tests.dashboard.browser.driving import button, notice, refresh
from tests.dashboard.visiting import Doomed, Double
from tests.support.latches import fail, noop
from tests.support.queues import counts
from tests.workflows.scripts import flushed, statuses

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def two_payouts(flow):
    return [await flow.wait_for_signal("approve"), await flow.wait_for_signal("approve")]


async def test_a_double_click_sends_one_signal(app, home, page):
    await page.goto(f"{home}/jobs/{await flushed(app, two_payouts)}")
    async with app.worker():
        await page.get_by_label("JSON").fill("1")
        await button(page, "Send signal").dblclick(delay=60)
        await expect(notice(page)).to_have_text("Sent job 1 the signal 'approve'.")
    await app.flush()
    assert await statuses(app, 1) == ["completed", "waiting"]
    assert (await app.workflow(1)).unread_signals == []


async def test_typed_json_answers_only_the_question_that_was_shown(app, home, page):
    await page.goto(f"{home}/jobs/{await flushed(app, two_payouts)}")
    await page.get_by_label("JSON").fill("1")
    await app.signal(1, "approve", "by a colleague")
    await app.flush()
    await refresh(page)
    await button(page, "Send signal").click()
    await expect(notice(page)).to_contain_text("has changed since this page showed it")
    assert await statuses(app, 1) == ["completed", "waiting"]


async def test_a_double_click_pauses_one_queue_and_keeps_the_period(app, home, page):
    await app.batch(app.dispatch(Double(n)).on_queue(f"q{n:02}") for n in range(30))
    await page.goto(f"{home}/?period=6h")
    await button(page, "Pause q20").dblclick(delay=60)
    await expect(notice(page)).to_contain_text("Paused the queue 'q20'")
    await expect(button(page, "Resume q20")).to_be_focused()
    await expect(page).to_have_url(f"{home}/?period=6h")
    assert [queue.name for queue in await app.queues() if queue.paused] == ["q20"]


async def test_a_retry_from_an_old_page_is_refused(app, home, page):
    await app.dispatch(Doomed())
    await app.flush()
    await page.goto(f"{home}/jobs/1")
    await app.retry(1)
    await app.flush()
    await button(page, "Retry").click()
    await expect(notice(page)).to_contain_text("Job 1 has changed")
    await button(page, "Retry").click()
    await expect(notice(page)).to_have_text("Retried job 1.")


async def test_exactly_the_jobs_that_were_counted_are_retried(app, home, page):
    app.register("resize", fail, max_attempts=1)
    await app.batch([{"handler": "resize"}] * 200 + [Doomed()] * 24)
    await app.flush()
    await page.goto(f"{home}/jobs?status=buried")
    await page.get_by_role("combobox", name="Handler").fill(" resize ")
    await button(page, "Filter").click()
    await page.wait_for_url("**/*handler=*")
    await button(page, "Retry these 200").click()
    await app.dispatch("resize")
    await app.flush()
    for _ in range(3):
        await page.keyboard.press("Tab")
    await expect(button(page, "Retry them")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(notice(page)).to_have_text("Retried 200 buried jobs.")
    assert await counts(app) == {"pending": 200, "buried": 25}
    await expect(button(page, "Retry this one")).to_be_visible()


async def test_a_group_of_failures_is_retried_by_itself(app, home, page):
    await app.batch([Doomed(f"order {n} timed out") for n in range(3)] + [Doomed()] * 2)
    await app.flush()
    await page.goto(f"{home}/jobs?status=buried")
    await expect(page.locator("#groups li").first).to_contain_text("order # timed out")
    await button(page, "Retry 3").click()
    await button(page, "Retry them").click()
    await expect(notice(page)).to_have_text("Retried 3 buried jobs.")
    assert [job.id for job in await app.jobs(status="buried")] == [5, 4]


async def test_a_filter_is_corrected_in_place_and_its_jobs_are_cancelled(app, home, page):
    await app.batch(Double.dispatch(1).with_meta(shop=shop) for shop in ("O'Neil", "O'Neil", "B"))
    await page.goto(f"{home}/jobs?meta=shop")
    await expect(page.get_by_label("Meta")).to_have_accessible_description(re.compile("key=value"))
    await page.get_by_label("Meta").fill(" shop = O'Neil")
    await page.keyboard.press("Enter")
    await button(page, "Cancel these 2").click()
    await button(page, "Cancel them").click()
    await expect(notice(page)).to_have_text("Cancelled 2 jobs.")
    await button(page, "Delete these 2").click()
    await button(page, "Delete them").click()
    await expect(notice(page)).to_have_text("Deleted 2 jobs.")
    assert await counts(app) == {"pending": 1}


async def test_a_limit_is_released_overridden_and_reset(app, home, page):
    app.register("call", noop, rate_limit=(1, 3600, "api"))
    await app.batch([{"handler": "call"}] * 5)
    assert await app.flush() == 1
    await page.goto(f"{home}/limits")
    await expect(page.locator("#limits")).to_contain_text("4 jobs held")
    await button(page, "Release").click()
    await button(page, "Release it").click()
    await expect(notice(page)).to_contain_text("Released")
    assert await app.flush() == 1
    await button(page, "Override").click()
    await button(page, "Go back").click()
    await button(page, "Override").click()
    await page.get_by_label("Capacity").fill("3")
    await page.keyboard.press("Enter")
    await expect(notice(page)).to_contain_text("to 3.")
    assert await app.flush() == 2
    await page.get_by_role("button", name="Reset").click()
    await expect(notice(page)).to_contain_text("its code's capacity again")
    await page.get_by_role("link", name="1 job held").click()
    await expect(page.locator("tbody tr")).to_have_id("job-5")
