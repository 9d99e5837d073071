"""Serving a site on loopback, and working its pages."""

import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext

import uvicorn


class Server(uvicorn.Server):
    capture_signals = nullcontext


@asynccontextmanager
async def listening(site, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        server = Server(uvicorn.Config(site, lifespan="off", ws="none", log_config=None))
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving


def distant(site):
    """The site over a link whose round trip takes 150 ms."""

    async def delayed(scope, receive, send):
        async def send_late(message):
            await asyncio.sleep(0.075 if message["type"] == "http.response.start" else 0)
            await send(message)

        await asyncio.sleep(0.075)
        await site(scope, receive, send_late)

    return delayed


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def notice(page):
    return page.locator("#notice")


async def refresh(page):
    """Have the page refresh, as on a return to its tab, and wait until it has."""
    await page.evaluate("""() => {
        window.refreshed = new Promise((done) => addEventListener("refreshed", done));
        document.dispatchEvent(new Event("visibilitychange"));
    }""")
    await page.evaluate("refreshed.then(() => null)")
