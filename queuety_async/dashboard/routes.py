"""The dashboard's addresses."""

from functools import partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from queuety_async import ConfigurationError, Queuety, QueuetyError
from queuety_async.dashboard.actions import Actions
from queuety_async.dashboard.guard import Authorize, Guard
from queuety_async.dashboard.listing import Listing
from queuety_async.dashboard.pages import Pages
from queuety_async.dashboard.posting import post


def create_app(app: Queuety, *, authorize: Authorize, read_only: bool = False) -> ASGIApp:
    """An ASGI app to mount under any prefix. Keep `app` open while it is served.

    `authorize`, plain or async, gets every request and returns whether to let it in.
    """
    if not callable(authorize):
        raise ConfigurationError(
            "authorize must be a function from the request to a bool: "
            "the dashboard shows payloads and can delete jobs"
        )
    pages, listing, actions = Pages(app, read_only), Listing(app, read_only), Actions(app)
    changes = {
        "/jobs/{id}/retry": actions.retry,
        "/jobs/{id}/run-now": actions.run_now,
        "/jobs/{id}/cancel": actions.cancel,
        "/jobs/{id}/delete": actions.delete,
        "/jobs/{id}/signal": actions.signal,
        "/retry-buried": actions.retry_all,
        "/cancel-all": actions.cancel_all,
        "/delete-all": actions.delete_all,
        "/pause": actions.pause,
        "/resume": actions.resume,
        "/limits/set": actions.set_limit,
        "/limits/reset": actions.reset_limit,
        "/limits/release": actions.release_limit,
        "/schedules/remove": actions.delete_schedule,
    }
    site = Starlette(
        routes=[
            Route("/", pages.overview),
            Route("/jobs", listing.jobs),
            Route("/jobs/{id}", pages.job),
            Route("/find", pages.find),
            Route("/limits", pages.limits),
            Route("/workers", pages.workers),
            Route("/schedules", pages.schedules),
            *(
                Route(path, partial(post, change), methods=["POST"])
                for path, change in changes.items()
            ),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        exception_handlers={QueuetyError: pages.error, HTTPException: pages.error},
    )
    return Guard(site, authorize, read_only)
