"""System checks."""

from importlib.util import find_spec
from typing import Any

from django.core.checks import CheckMessage, Error, Warning
from django.db import connection


def check_database(**others: Any) -> list[CheckMessage]:
    if connection.vendor not in ("postgresql", "sqlite"):
        problem = f"The queue needs PostgreSQL or SQLite, not {connection.vendor}."
        return [Error(problem, id="queuety.E002")]
    if connection.vendor == "postgresql" and find_spec("psycopg") is None:
        return [Error("The queue needs psycopg 3.", hint="Install psycopg.", id="queuety.E003")]
    mode = str(connection.settings_dict["OPTIONS"].get("transaction_mode")).upper()
    if connection.vendor == "sqlite" and mode not in ("IMMEDIATE", "EXCLUSIVE"):
        return [
            Warning(
                "Beside a worker, atomic() may find SQLite locked if it reads before it writes.",
                hint='Add "transaction_mode": "IMMEDIATE" to the OPTIONS of the default database.',
                id="queuety.W001",
            )
        ]
    return []
