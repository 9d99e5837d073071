import asyncio
import signal
import socket
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager

import httpx
import pytest

from queuety_async import ConfigurationError
from queuety_async.dashboard import serve
from tests.dashboard.visiting import CHANGES, PAGES

PROGRAM = """
import asyncio
from queuety_async import Queuety
from queuety_async.dashboard import serve

async def main():
    async with Queuety("sqlite:///:memory:") as app:
        await serve(app, "127.0.0.1", 0, lambda url: print(url, flush=True))
    print("returned")

asyncio.run(main())
"""


@asynccontextmanager
async def serving():
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", PROGRAM, stdout=PIPE, stderr=PIPE
    )
    try:
        yield process, httpx.URL((await process.stdout.readline()).decode().strip())
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def test_only_the_announced_token_opens_it_and_a_cookie_then_carries_it():
    async with serving() as (_, url), serving() as (_, other):
        assert url.host == "127.0.0.1"
        async with httpx.AsyncClient(base_url=url.copy_with(query=None), trust_env=False) as client:
            for token in ("", "é", other.params["token"]):
                for path in [*PAGES, "/static/base.css"]:
                    assert (await client.get(path, params={"token": token})).status_code == 403
            for path in CHANGES:
                refusal = await client.post(path, headers={"sec-fetch-site": "same-origin"})
                assert refusal.status_code == 403
            assert not client.cookies

            opened = await client.get(url)
            assert opened.status_code == 200
            assert "HttpOnly" in opened.headers["set-cookie"]
            assert url.params["token"] not in opened.text
            assert (await client.get(other.copy_with(query=None))).status_code == 403
            assert (await client.get(other)).status_code == 200
            assert (await client.get("/jobs")).status_code == 200


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_makes_it_return_quietly(number):
    async with serving() as (process, _):
        process.send_signal(number)
        assert await process.communicate() == (b"returned\n", b"")
        assert process.returncode == 0


async def test_a_port_that_cannot_be_had_is_a_configuration_error(sqlite_app):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ConfigurationError, match=f"port {port} .* already in use"):
            await serve(sqlite_app, "127.0.0.1", port, pytest.fail)
    with pytest.raises(ConfigurationError, match="from 0 to 65535, not 70000"):
        await serve(sqlite_app, "127.0.0.1", 70000, pytest.fail)
