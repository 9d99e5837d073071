"""An aiohttp app with a worker inside it. Its jobs deliver events to one webhook.

QUEUETY_DATABASE_URL=sqlite:///events.db WEBHOOK_URL=http://localhost:9000/ \\
    python examples/aiohttp_app.py 8080
curl localhost:8080/events -d '{"order": 7}'
curl localhost:8080/events/1
"""

import os
import sys
from dataclasses import dataclass
from typing import Any

from aiohttp import ClientSession, web

from queuety_async import Bury, Job, JobNotFound, Queuety, Snooze, current_job

app = Queuety(resources=ClientSession)  # the worker opens one session for all its jobs
routes = web.RouteTableDef()


@dataclass
class Deliver(Job[int]):
    event: dict[str, Any]

    tries = 8
    timeout = 30
    rate_limit = (50, 1, "webhook")

    async def handle(self) -> int:
        job = current_job()
        session: ClientSession = job.state
        # Delivery is at least once, so the receiver gets a key by which to spot a repeat.
        headers = {"Idempotency-Key": str(job.id)}
        async with session.post(
            os.environ["WEBHOOK_URL"], json=self.event, headers=headers
        ) as reply:
            if reply.status == 429:
                wait = reply.headers.get("Retry-After", "")
                raise Snooze(int(wait) if wait.isdecimal() else 60, key="webhook")
            if 400 <= reply.status < 500:
                raise Bury(f"the webhook refused the event with {reply.status}")
            reply.raise_for_status()
            return reply.status


@routes.post("/events")
async def submit(request: web.Request) -> web.Response:
    try:
        job_id = await Deliver.dispatch(await request.json())
    except ValueError as error:  # not JSON, or InvalidJob
        raise web.HTTPBadRequest(text=str(error)) from None
    return web.json_response({"id": job_id}, status=202)


@routes.get(r"/events/{id:\d{1,18}}")
async def show(request: web.Request) -> web.Response:
    try:
        job = await app.get(int(request.match_info["id"]))
    except JobNotFound:
        raise web.HTTPNotFound from None
    return web.json_response({"status": job.status, "attempts": job.attempts})


if __name__ == "__main__":
    web_app = web.Application()
    web_app.add_routes(routes)
    web_app.cleanup_ctx.append(app.cleanup_ctx())
    web.run_app(web_app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8080)
