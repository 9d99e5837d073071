"""The one app of a Django project."""

from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any

import django
from asgiref.sync import sync_to_async
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.utils.module_loading import autodiscover_modules, import_string

from queuety_async.app import Queuety
from queuety_async.definitions.calling import THREAD_HOOKS
from queuety_async.integrations.django import connections as kept
from queuety_async.integrations.django.database import url_of
from queuety_async.testing.context import Testing


def discover() -> None:
    autodiscover_modules("tasks")
    autodiscover_modules("jobs")


class _Django:
    connection: Any = connection
    threads = kept.THREADS

    def __init__(self) -> None:
        self._url_by_name: tuple[object, str] | None = None

    def discover(self) -> None:
        discover()

    def database_url(self) -> str:
        database = connections.settings[DEFAULT_DB_ALIAS]
        if self._url_by_name is None or self._url_by_name[0] != database["NAME"]:
            self._url_by_name = database["NAME"], url_of(connection.vendor, database)
        return self._url_by_name[1]

    def in_thread[T](self, call: Callable[[], T]) -> Awaitable[T]:
        return sync_to_async(call)()

    def close_connections(self) -> None:
        kept.tidy(is_in_use=False)

    def child_set_up(self) -> Callable[[], None]:
        return partial(_set_up, {alias: own["NAME"] for alias, own in connections.settings.items()})


class DjangoQueuety(Queuety):
    """The app of a Django project. Its queue is in the default database."""

    def testing(self, state: object = None) -> Testing:
        """Like `Queuety.testing`, but jobs share the test's database connections."""
        testing = super().testing(state)
        testing.also = kept.lending_connections
        return testing


@cache
def the_app() -> Queuety:
    """`settings.QUEUETY` has its keywords. Middleware and resources may be dotted paths."""
    given = {key.lower(): value for key, value in getattr(settings, "QUEUETY", {}).items()}
    layers = [import_string(m)() if isinstance(m, str) else m for m in given.get("middleware", ())]
    if isinstance(given.get("resources"), str):
        given["resources"] = import_string(given["resources"])
    keywords = {"auto_migrate": False, **given, "middleware": [kept.SharedThreads(), *layers]}
    app = DjangoQueuety(**keywords)
    app._runtime.framework = _Django()
    THREAD_HOOKS.append(kept.in_a_thread)
    return app


def prepare_for_commands() -> None:
    """A command reads the app's settings and handlers before it opens the app."""
    the_app()._runtime.follow_framework()
    discover()


def _set_up(names: dict[str, object]) -> None:
    """In a child process. The worker's databases may be those of a test."""
    for alias, name in names.items():
        connections.settings[alias]["NAME"] = name
    django.setup()
