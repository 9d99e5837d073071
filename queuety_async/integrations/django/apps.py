"""Setting the queue up with the project, and creating its tables on `migrate`."""

import asyncio
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from django.apps import AppConfig
from django.core import checks, mail
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.backends.base.creation import BaseDatabaseCreation
from django.db.models.signals import post_migrate

from queuety_async.integrations.django.checks import check_database
from queuety_async.integrations.django.project import the_app

_KEPT = ("migrations", "clock_shift", "state")


class QueuetyConfig(AppConfig):
    name = "queuety_async.integrations.django"
    label = "queuety"

    def ready(self) -> None:
        the_app()
        checks.register(check_database)
        post_migrate.connect(_after_migrating, sender=self)
        database = connections.settings[DEFAULT_DB_ALIAS]
        if connection.vendor == "sqlite" and not database["TEST"]["NAME"]:
            # Django would test in memory, where a worker's connections could not follow it.
            real = Path(str(database["NAME"]))
            beside = real.with_name(f"test_{real.name}")
            in_memory = real.name == ":memory:" or "mode=memory" in real.name
            database["TEST"]["NAME"] = tempfile.mktemp(".sqlite3") if in_memory else str(beside)
        if connection.vendor == "sqlite":  # and each parallel test process would copy it to memory
            stay_on_file = partial(
                BaseDatabaseCreation.setup_worker_connection, connection.creation
            )
            vars(connection.creation)["setup_worker_connection"] = stay_on_file


def _after_migrating(using: str, plan: object = None, **others: Any) -> None:
    if using != DEFAULT_DB_ALIAS:
        return
    if plan is not None:
        asyncio.run(the_app().migrate())
        if connection.vendor == "sqlite":  # parallel tests copy the file without its log
            connection.cursor().execute("pragma wal_checkpoint(truncate)").close()
    elif hasattr(mail, "outbox"):  # so this is a test's flush, which empties only models' tables
        _empty_the_queue()


def _empty_the_queue() -> None:
    schema = the_app().settings.schema
    the_app()._runtime.portal.close_if_unused()
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            prefix, tables = "queuety_", connection.introspection.table_names(cursor)
            names = [table.removeprefix(prefix) for table in tables if table.startswith(prefix)]
        else:
            cursor.execute("select tablename from pg_tables where schemaname = %s", [schema])
            prefix, names = f'"{schema}".', [name for (name,) in cursor.fetchall()]
        for name in {*names}.difference(_KEPT):
            cursor.execute(f"delete from {prefix}{name}")
