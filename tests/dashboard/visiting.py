"""Jobs to look at, and a way to visit the dashboard without a browser."""

import html
import re
from dataclasses import dataclass

import httpx
from markupsafe import Markup
from starlette.applications import Starlette
from starlette.routing import Mount

from queuety_async import Bury, Job, Workflow
from queuety_async.dashboard import create_app

PREFIX = "/ops/queue"
SITE = "http://dashboard.test"
PAGES = ["/", "/jobs", "/jobs/1", "/limits", "/workers", "/schedules"]
CHANGES = [
    *(f"/jobs/1/{change}" for change in ("retry", "run-now", "cancel", "delete", "signal")),
    *("/retry-buried", "/cancel-all", "/delete-all", "/pause", "/resume", "/schedules/remove"),
    *("/limits/set", "/limits/reset", "/limits/release"),
]


@dataclass
class Double(Job):
    number: int

    async def handle(self):
        return self.number * 2


@dataclass
class Doomed(Job):
    reason: str = "the card was declined"

    async def handle(self):
        raise Bury(self.reason)


@dataclass
class Reviewed(Workflow):
    max_cost_units = 10

    async def handle(self):
        await self.run_all([Double(1), Double(2)])
        return await self.wait_for_signal("review")


def mounted(app, authorize=lambda request: True, **options):
    return Starlette(routes=[Mount(PREFIX, create_app(app, authorize=authorize, **options))])


def visitor(app, *, headers=None, site=None, **options):
    return httpx.AsyncClient(
        transport=httpx.ASGITransport(site or mounted(app, **options)),
        base_url=SITE + PREFIX,
        headers={"sec-fetch-site": "same-origin"} if headers is None else headers,
        follow_redirects=True,
    )


def words(response, status=200):
    """A page's text, with a space between cells."""
    assert response.status_code == status, response.text
    return Markup(re.sub("<(?=td|dt|dd)", " <", response.text)).striptags()


def form_of(response, path):
    """The hidden fields of the page's first form for this action."""
    form = response.text.partition(f'{path}">')[2].partition("</form>")[0]
    return {k: html.unescape(v) for k, v in re.findall(r'name="(\w+)" value="([^"]*)"', form)}
