"""A web dashboard: mount `create_app` in an application, or `serve` it by itself."""

from queuety_async.integrations.extras import needs_extra

with needs_extra("dashboard"):
    from queuety_async.dashboard.routes import create_app
    from queuety_async.dashboard.server import serve

__all__ = ["create_app", "serve"]
