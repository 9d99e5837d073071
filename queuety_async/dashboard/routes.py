"""The dashboard's addresses."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from queuety_async import ConfigurationError, Queuety, QueuetyError
from queuety_async.dashboard.actions import Actions
from queuety_async.dashboard.guard import Authorize, Guard
from queuety_async.dashboard.pages import Pages


def create_app(app: Queuety, *, authorize: Authorize, read_only: bool = False) -> ASGIApp:
    """An ASGI app to mount under any prefix. Keep `app` open while it is served.

    `authorize`, plain or async, gets every request and returns whether to let it in.
    """
    if not callable(authorize):
        raise ConfigurationError(
            "authorize must be a function from the request to a bool: "
            "the dashboard shows payloads and can delete jobs"
        )
    pages, actions = Pages(app, read_only), Actions(app)
    changes = {
        "/jobs/{id}/retry": actions.retry,
        "/jobs/{id}/run-now": actions.run_now,
        "/jobs/{id}/cancel": actions.cancel,
        "/jobs/{id}/delete": actions.delete,
        "/jobs/{id}/signal": actions.signal,
        "/retry-buried": actions.retry_buried,
        "/pause": actions.pause,
        "/resume": actions.resume,
    }
    site = Starlette(
        routes=[
            Route("/", pages.overview),
            Route("/jobs", pages.jobs),
            Route("/jobs/{id}", pages.job),
            Route("/find", pages.find),
            Route("/workers", pages.workers),
            Route("/schedules", pages.schedules),
            *(Route(path, change, methods=["POST"]) for path, change in changes.items()),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        exception_handlers={QueuetyError: pages.error, HTTPException: pages.error},
    )
    return Guard(site, authorize, read_only)
