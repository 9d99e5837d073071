import hashlib
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from sqlalchemy import make_url

from queuety_async import Queuety
from tests.support.queues import eventually, reaches
from tests.support.scripts import python
from tests.support.servers import serving, terminate

EXAMPLES = Path(__file__).parents[2] / "examples"


async def test_the_demo_shows_a_retry_a_timeout_and_a_burial(database, tmp_path):
    url = [database.url] if database.backend == "postgres" else []
    output = python(EXAMPLES / "demo.py", *url, cwd=tmp_path, env=database.env)
    assert (output.count(" completed "), output.count(" buried ")) == (6, 2)
    for line in ("answered (after ConnectionError", "JobTimeout", "failed() hook"):
        assert line in output


def test_the_script_prints_checksums_and_names_what_it_could_not_read(tmp_path):
    (tmp_path / "notes.txt").write_bytes(b"notes")
    command = [sys.executable, EXAMPLES / "script.py", "absent.txt", "notes.txt"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=90)
    assert ran.stdout == f"{hashlib.sha256(b'notes').hexdigest()}  notes.txt\n"
    assert ran.stderr.splitlines()[-1].startswith("absent.txt: ")
    assert ran.returncode == 1


async def test_the_aiohttp_app_delivers_an_event_after_being_told_to_wait(
    sqlite_database, tmp_path
):
    received = []

    async def receive(request):
        received.append(await request.json())
        return web.Response(status=200 if received[1:] else 429, headers={"Retry-After": "0"})

    async with RawTestServer(receive) as webhook, sqlite_database.app() as app:
        env = sqlite_database.env | {"WEBHOOK_URL": str(webhook.make_url("/"))}
        async with serving(EXAMPLES / "aiohttp_app.py", cwd=tmp_path, env=env) as (process, client):
            assert (await client.post("/events", json=[])).status_code == 400
            job_id = (await client.post("/events", json={"order": 7})).json()["id"]
            await reaches(app, job_id, "completed")
            shown = (await client.get(f"/events/{job_id}")).json()
            assert await terminate(process) == 0
    assert (shown, received) == ({"status": "completed", "attempts": 1}, [{"order": 7}] * 2)


def test_the_webhooks_arrive_in_order_past_a_pause_and_a_breaker(tmp_path):
    output = python(EXAMPLES / "webhooks.py", cwd=tmp_path)
    for customer, count in (("acme", 20), ("globex", 5), ("initech", 3)):
        assert f"{customer} received {[*range(count)]}" in output
    assert "failure throttle of 'initech' (3 of 3 in use)" in output


def test_the_invoicing_service_passes_its_own_tests():
    output = python("-m", "pytest", "-q", "-p", "no:cacheprovider", "invoicing", cwd=EXAMPLES)
    assert "4 passed" in output


@pytest.fixture
async def service_url(database):
    """A database of its own, since the service makes a table outside the queue's schema."""
    url = make_url(database.url)
    if database.backend == "sqlite":
        yield url.set(drivername="sqlite+aiosqlite").render_as_string()
        return
    name = f"test_{secrets.token_hex(6)}"
    await database.sql(f"create database {name}")
    yield url.set(drivername="postgresql+asyncpg", database=name).render_as_string(False)
    await database.sql(f"drop database {name} with (force)")


async def test_the_invoicing_service_sends_invoices_under_uvicorn(service_url):
    async def is_sent():
        return (await client.get("/tenants/acme/invoices/1")).json()["sent"]

    command = ("-m", "uvicorn", "invoicing.api:api", "--port")
    env = {"QUEUETY_DATABASE_URL": service_url}
    async with serving(*command, cwd=EXAMPLES, env=env) as (process, client):
        await client.post("/tenants/acme/invoices", json={"to": "a@example.com", "total": "9.50"})
        await eventually(is_sent)
        assert (await client.get("/tenants/other/invoices/1")).status_code == 404
        await terminate(process)
    async with Queuety(service_url) as app:
        assert [job.status for job in await app.jobs(meta={"tenant": "acme"})] == ["completed"]
