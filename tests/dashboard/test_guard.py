import re
import threading

import pytest
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse

from queuety_async import ConfigurationError
from queuety_async.dashboard import create_app
from tests.dashboard.visiting import CHANGES, PAGES, PREFIX, SITE, Double, mounted, visitor


def test_there_is_no_dashboard_without_authorize(sqlite_database):
    app = sqlite_database.app()
    with pytest.raises(TypeError, match="authorize"):
        create_app(app)
    with pytest.raises(ConfigurationError, match="authorize must be a function"):
        create_app(app, authorize=True)


async def refuse(request):
    return False


class Refuser:
    async def __call__(self, request):
        return False


@pytest.mark.parametrize(
    "authorize",
    [lambda request: False, lambda request: None, refuse, lambda r: refuse(r), Refuser()],
)
async def test_every_route_refuses_whom_authorize_refuses(sqlite_app, authorize):
    job_id = await sqlite_app.dispatch(Double(1))
    async with visitor(sqlite_app, authorize=authorize) as client:
        for path in [*PAGES, "/find?id=1", "/static/base.css", "/nowhere"]:
            assert (await client.get(path)).status_code == 403
        for path in CHANGES:
            assert (await client.post(path, data={"queue": "default"})).status_code == 403
    assert (await sqlite_app.get(job_id)).status == "pending"


async def test_an_answer_that_is_only_truthy_lets_nobody_in(sqlite_app):
    async with visitor(sqlite_app, authorize=lambda request: RedirectResponse("/login")) as client:
        with pytest.raises(ConfigurationError, match="a bool, not RedirectResponse"):
            await client.get("/")


async def test_authorize_can_ask_for_a_password(sqlite_app):
    def authorize(request):
        raise HTTPException(401, headers={"www-authenticate": "Basic"})

    async with visitor(sqlite_app, authorize=authorize) as client:
        response = await client.get("/")
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Basic")


async def test_a_plain_authorize_runs_off_the_loop_and_sees_the_host_application(sqlite_app):
    seen = []
    site = mounted(sqlite_app, lambda r: seen.append((r.app, threading.current_thread())) or True)
    async with visitor(sqlite_app, site=site) as client:
        assert (await client.get("/")).status_code == 200
    ((host, thread),) = seen
    assert host is site
    assert thread is not threading.current_thread()


@pytest.mark.parametrize(
    ("headers", "taken"),
    [
        ({"sec-fetch-site": "same-origin"}, True),
        ({"origin": SITE}, True),
        ({"sec-fetch-site": "cross-site", "origin": SITE}, False),
        ({"sec-fetch-site": "same-site"}, False),
        ({"origin": f"{SITE}:8080"}, False),
        ({"origin": "http://elsewhere.test"}, False),
        ({"origin": "null"}, False),
        ({"origin": "http://["}, False),
        ({}, False),
    ],
)
async def test_changes_are_taken_only_from_the_dashboards_own_origin(sqlite_app, headers, taken):
    job_id = await sqlite_app.dispatch(Double(1))
    async with visitor(sqlite_app, headers=headers) as client:
        response = await client.post(f"/jobs/{job_id}/cancel")
    assert response.status_code == (200 if taken else 403)
    assert (await sqlite_app.get(job_id)).status == ("cancelled" if taken else "pending")


async def test_a_get_changes_nothing(sqlite_app):
    async with visitor(sqlite_app) as client:
        assert {(await client.get(path)).status_code for path in CHANGES} == {405}


async def test_a_read_only_dashboard_offers_and_takes_no_change(sqlite_app):
    await sqlite_app.dispatch(Double(1))
    async with visitor(sqlite_app, read_only=True) as client:
        for path in PAGES:
            response = await client.get(path)
            assert response.status_code == 200
            assert 'method="post"' not in response.text
        assert {(await client.post(path)).status_code for path in CHANGES} == {403}


async def test_pages_are_locked_down_uncached_and_stay_under_their_prefix(sqlite_app):
    await sqlite_app.dispatch(Double(1))
    async with visitor(sqlite_app) as client:
        for path in [*PAGES, "/nowhere"]:
            response = await client.get(path)
            policy = response.headers["content-security-policy"]
            assert "default-src 'none'" in policy
            assert "frame-ancestors 'none'" in policy
            assert "unsafe" not in policy
            assert response.headers["cache-control"] == "no-store"
            targets = re.findall(r' (?:href|src|action)="([^"]*)"', response.text)
            assert targets
            assert all(target.startswith((f"{PREFIX}/", "#")) for target in targets)
