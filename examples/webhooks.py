"""Webhook delivery for several customers, against an endpoint that this script also serves.

Each customer gets its events in order, and none waits behind another's backlog. One customer's
endpoint asks for a pause with a 429. Another's is down, which trips that customer's breaker alone.

python examples/webhooks.py
"""

import asyncio
import logging
from collections import defaultdict
from dataclasses import dataclass

from aiohttp import ClientSession, web
from aiohttp.test_utils import RawTestServer

from queuety_async import Job, Middleware, Queuety, Snooze, current_job
from queuety_async.middleware import RateLimited, ThrottlesExceptions

app = Queuety("sqlite:///:memory:", resources=ClientSession)


@dataclass
class Deliver(Job):
    url: str
    customer: str
    event: int

    tries = 10
    backoff = 0.05
    timeout = 10
    expires_after = 86400

    @property
    def order_key(self) -> str:
        return f"hook:{self.customer}"

    @property
    def fair_key(self) -> str:
        return self.customer

    def middleware(self) -> list[Middleware]:
        return [
            RateLimited(100, 1, key=self.customer),
            ThrottlesExceptions(3, 3600, key=self.customer),
        ]

    async def handle(self) -> None:
        http: ClientSession = current_job().state
        async with http.post(self.url, json=[self.customer, self.event]) as reply:
            if reply.status == 429:
                raise Snooze(float(reply.headers["Retry-After"]), key=self.customer)
            reply.raise_for_status()


class Endpoint:
    """Stands in for the customers' servers."""

    def __init__(self) -> None:
        self.received: defaultdict[str, list[int]] = defaultdict(list)
        self.busy, self.down = {"globex"}, {"initech"}

    async def handle(self, request: web.BaseRequest) -> web.Response:
        customer, event = await request.json()
        if customer in self.down:
            return web.Response(status=503)
        if customer in self.busy and event == 2:
            self.busy.remove(customer)
            return web.Response(status=429, headers={"Retry-After": "1"})
        self.received[customer].append(event)
        return web.Response()


async def main() -> None:
    endpoint = Endpoint()
    async with RawTestServer(endpoint.handle) as server, app.worker(concurrency=2):
        url, ids = str(server.make_url("/")), {}
        for customer, count in (("acme", 20), ("globex", 5), ("initech", 3)):
            ids[customer] = await app.batch(Deliver(url, customer, n) for n in range(count))
        for customer in ("acme", "globex"):
            await app.result(ids[customer][-1])
            print(customer, "received", endpoint.received[customer])

        while "is held by" not in (why := await app.explain(ids["initech"][0])):
            await asyncio.sleep(0.05)
        print(why)
        print(await app.explain(ids["initech"][1]))

        print("initech's endpoint is back, so an operator releases its breaker.")
        endpoint.down.clear()
        await app.release_limit("failures:3600:initech")
        await app.result(ids["initech"][-1])
        print("initech received", endpoint.received["initech"])


if __name__ == "__main__":
    logging.basicConfig(level=logging.ERROR)
    asyncio.run(main())
