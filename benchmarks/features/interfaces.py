"""Each feature as an operator meets it: through the API, the command line and the dashboard.

A queue of size N has N limits with waiting jobs, N fair keys, N blocked order keys, N saved
schedules, a workflow of N steps, and a job with N values of output.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import httpx

from benchmarks.features import kit, processes
from benchmarks.features.kit import Figure, Figures
from benchmarks.features.limited import Grouped
from benchmarks.features.scale import Declined
from benchmarks.features.steps import Steps, Talk
from queuety_async import Queuety, Workflow
from queuety_async.dashboard import create_app

SIZES = 1000, 10_000


@dataclass
class Asking(Workflow):
    async def handle(self) -> None:
        await self.wait_for_signal("never")


@dataclass
class Use:
    api: Callable[[], Awaitable[object]]
    command: str
    request: str  # a page, or a path and the form to post there


async def populate(app: Queuety, size: int) -> dict[str, Use]:
    async def watch() -> None:
        async for _ in app.watch(talk):
            pass

    steps, talk, asking = await app.batch([Steps(size), Talk(size), Asking()])
    for _ in range(2):
        await kit.fill(app, (app.dispatch(Declined(n)).ordered(n) for n in range(size)))
    await app.flush()
    await app.batch(
        app.dispatch(Grouped(n // 6)).fair(n // 6).on_queue("idle") for n in range(6 * size)
    )
    later = await app.dispatch(Grouped(-1)).on_queue("idle").delay(600)
    await asyncio.gather(
        *(app.save_schedule(f"s{n}", Grouped(n), every=86400) for n in range(size))
    )
    await app.flush("default")
    limit = "group:tenant:1"
    return {
        "health": Use(app.health, "status", "/"),
        "limits and keys": Use(app.limits, "limits", "/limits"),
        "set a limit": Use(
            partial(app.set_limit, limit, 4),
            f"limits set {limit} 3",
            f"/limits/set name={limit}&capacity=2",
        ),
        "a page of schedules": Use(partial(app.schedules, 100), "schedules", "/schedules"),
        "a long workflow": Use(partial(app.workflow, steps), f"inspect {steps}", f"/jobs/{steps}"),
        "output": Use(watch, f"watch {talk}", f"/jobs/{talk}"),
        "why a job waits": Use(partial(app.explain, later), f"inspect {later}", f"/jobs/{later}"),
        "search": Use(
            partial(app.jobs, search="card 7 "), "list --search absent", "/jobs?search=absent"
        ),
        "buried jobs by error": Use(
            app.buried_groups, "retry-buried --dry-run", "/jobs?status=buried"
        ),
        "send a signal": Use(
            partial(app.signal, asking, "other"),
            f"signal {asking} other",
            f"/jobs/{asking}/signal name=other&payload=null",
        ),
    }


async def interfaces(url: str) -> Figures:
    async def browse(request: str) -> None:
        path, _, form = request.partition(" ")
        headers = {"sec-fetch-site": "same-origin", "accept": "application/json"} if form else {}
        method = "POST" if form else "GET"
        (await browser.request(method, path, content=form, headers=headers)).raise_for_status()

    logging.getLogger("queuety_async").setLevel(logging.CRITICAL)
    for size, app in zip(SIZES, (kit.control(url), Queuety(url)), strict=True):
        command = partial(processes.run, app.settings.database_url, schema=app.settings.schema)
        dashboard = httpx.ASGITransport(create_app(app, authorize=lambda request: True))
        async with (
            app,
            httpx.AsyncClient(transport=dashboard, base_url="http://localhost") as browser,
        ):
            for name, use in (await populate(app, size)).items():
                for way, call in (
                    ("API", use.api),
                    ("command", partial(command, *use.command.split())),
                    ("dashboard", partial(browse, use.request)),
                ):
                    took = await kit.median_seconds(call, runs=3)
                    yield Figure(f"{name}, {way}, size {size:,}", took * 1000, "ms")


SCENARIOS = {"interfaces": interfaces}
