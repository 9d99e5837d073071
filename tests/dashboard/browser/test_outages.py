"""The page says when its figures are not fresh, and works behind what stands in front of it."""

import re
from urllib.parse import urlsplit

import pytest
from fastapi import FastAPI
from playwright.async_api import expect
from starlette.responses import HTMLResponse, RedirectResponse

from queuety_async.dashboard import create_app
from tests.dashboard.browser.driving import button, listening, notice, refresh
from tests.dashboard.visiting import PREFIX, Double, mounted
from tests.support.postgres import ThrowawayPostgres
from tests.support.queues import Database

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture
def database(sqlite_database):
    return sqlite_database


async def test_a_selection_holds_the_page_and_it_says_so(app, home, page):
    await page.goto(home)
    await page.get_by_text("No queues yet").dblclick()
    await app.dispatch(Double(1))
    await refresh(page)
    await expect(button(page, "Held")).to_be_visible()
    await expect(page.get_by_text("No queues yet")).to_be_visible()
    await page.evaluate("getSelection().empty()")
    await page.clock.fast_forward(61_000)
    await expect(page.locator("#queue-default")).to_be_visible()
    await expect(button(page, "Live")).to_be_visible()


async def test_a_restarted_dashboard_is_missed_and_found_again(app, page):
    async with listening(mounted(app)) as origin:
        await page.goto(origin + PREFIX)
    await page.clock.fast_forward(180_000)
    await expect(page.locator("#stale")).to_contain_text("does not answer. These figures are 3 min")
    async with listening(mounted(app), urlsplit(origin).port):
        await page.clock.fast_forward(61_000)
        await expect(page.locator("#stale")).to_be_hidden()


@pytest.mark.slow
async def test_a_stopped_database_is_named_until_it_is_back(page, postgres_url):
    with ThrowawayPostgres({"fsync": "off"}) as server:
        async with Database("postgres", server.url).app() as app, listening(mounted(app)) as origin:
            await page.goto(origin + PREFIX)
            server.stop()
            await refresh(page)
            await expect(page.locator("#stale")).to_have_text(re.compile("database.*s old"))
            await expect(button(page, "Offline")).to_be_visible()
            server.start()
            await refresh(page)
            await expect(page.locator("#stale")).to_be_hidden()


@pytest.mark.parametrize("by", ["refresh", "action"])
async def test_an_expired_login_leads_to_the_login_page(app, page, by):
    async def behind_a_login(scope, receive, send):
        if scope["path"] == "/login":
            await HTMLResponse("<main><h1>Log in</h1></main>")(scope, receive, send)
        else:
            await (RedirectResponse("/login", 303) if has_expired else site)(scope, receive, send)

    site, has_expired = mounted(app), False
    await app.dispatch(Double(1))
    async with listening(behind_a_login) as origin:
        await page.goto(origin + PREFIX)
        has_expired = True
        await (
            button(page, "Pause default").click() if by == "action" else page.clock.run_for(6000)
        )
        await expect(page).to_have_url(f"{origin}/login")


@pytest.mark.parametrize("told", ["uvicorn", "fastapi"])
async def test_it_works_behind_a_proxy_that_strips_a_prefix(app, page, told):
    async def proxy(scope, receive, send):
        path = scope["path"]
        assert path.startswith("/edge/") or path == "/favicon.ico"
        # Given the prefix, uvicorn puts it back into the path.
        seen = {"root_path": "/edge"} if told == "uvicorn" else {"path": path.removeprefix("/edge")}
        await site(scope | seen, receive, send)

    site = FastAPI(root_path="/edge" if told == "fastapi" else "")
    site.mount(PREFIX, create_app(app, authorize=lambda request: True))
    await app.dispatch(Double(1))
    async with listening(proxy) as origin:
        await page.goto(f"{origin}/edge{PREFIX}/")
        await page.get_by_role("link", name="Jobs", exact=True).click()
        await page.get_by_role("link", name="#1").click()
        await button(page, "Delete").click()
        await button(page, "Delete job").click()
        await expect(notice(page)).to_have_text("Deleted job 1.")
        await expect(page).to_have_url(f"{origin}/edge{PREFIX}/jobs")
        await expect(page.locator("body")).to_have_css("background-color", "rgb(247, 248, 250)")
