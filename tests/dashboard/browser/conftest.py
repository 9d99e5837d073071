"""The dashboard in Chromium. A module's tests share one browser, and so one event loop."""

import shutil

import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.dashboard.browser.driving import distant, listening
from tests.dashboard.visiting import PREFIX, mounted
from tests.support.needs import missing_program
from tests.support.queues import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    if (chromium := shutil.which("chromium")) is None:
        missing_program("the dashboard's browser tests need Chromium: `apt install chromium`")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def app(database):
    async with database.app(shutdown_grace=0) as app:
        yield app


@pytest_asyncio.fixture(loop_scope="module")
async def home(app, database):
    """On Postgres, the dashboard is far away too."""
    site = mounted(app)
    async with listening(distant(site) if database.backend == "postgres" else site) as origin:
        yield origin + PREFIX


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, home):
    """A page on which no script may fail and nothing may break the content security policy."""
    async with await browser.new_context() as context:
        page, faults = await context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        await page.clock.install()
        yield page
    assert faults == []
