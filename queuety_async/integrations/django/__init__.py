"""Django: a backend for `django.tasks`, and `app`, whose queue is in the default database."""

from typing import TYPE_CHECKING, Any

from queuety_async.integrations.extras import needs_extra

with needs_extra("django"):
    from queuety_async.integrations.django.backend import Backend, Task
    from queuety_async.integrations.django.project import the_app

if TYPE_CHECKING:
    from queuety_async.app import Queuety

    app: Queuety

__all__ = ["Backend", "Task", "app"]


def __getattr__(name: str) -> Any:
    """The app is made at its first use, by when the settings can be read."""
    if name == "app":
        return the_app()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
