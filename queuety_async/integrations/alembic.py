"""For a database that Alembic manages: hide the queue's tables from it, or have it create them."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from queuety_async.app import Queuety
from queuety_async.errors import ConfigurationError
from queuety_async.integrations.extras import needs_extra
from queuety_async.storage.toolkit import split_statements

with needs_extra("alembic"):
    import sqlalchemy
    from alembic import context, op

__all__ = ["ignore_queue", "upgrade_queue"]

_TABLE = re.compile(r'^create table (?:"(\w+)"\.)?(\w+)', re.MULTILINE)


def ignore_queue(app: Queuety) -> Callable[[str | None, str, Mapping[Any, str | None]], bool]:
    """Return an `include_name` for `context.configure`, so that autogenerate drops no queue."""
    ours = set(_tables(app))

    def include_name(name: str | None, kind: str, parents: Mapping[Any, str | None]) -> bool:
        if kind != "table":
            return True
        schema = parents.get("schema_name") or context.get_context().dialect.default_schema_name
        return ours.isdisjoint([(schema, name), (None, name)])

    return include_name


def upgrade_queue(app: Queuety, version: int, *, after: int = 0) -> None:
    """In a revision's `upgrade`, apply the queue's migrations that are missing, up to `version`.

    `alembic upgrade --sql` cannot look at the database, so it takes that to be of version `after`.
    """
    scripts = app.migration_sql()
    if not 1 <= version <= len(scripts):
        raise ConfigurationError(f"version must be from 1 to {len(scripts)}, not {version}")
    found = after if context.is_offline_mode() else _schema_version(app)
    for statement in split_statements("".join(scripts[found:version])):
        # Unlike plain text, DDL takes no colon for the start of a parameter.
        op.execute(sqlalchemy.DDL(statement.replace("%", "%%")))  # type: ignore[no-untyped-call]


def _tables(app: Queuety) -> list[tuple[str | None, str]]:
    """Return (schema, name) pairs. The first is the table of migrations."""
    return [(schema or None, name) for schema, name in _TABLE.findall("".join(app.migration_sql()))]


def _schema_version(app: Queuety) -> int:
    (schema, name), connection = _tables(app)[0], op.get_bind()
    if not sqlalchemy.inspect(connection).has_table(name, schema):
        return 0
    table = sqlalchemy.table(name, sqlalchemy.column("version"), schema=schema)
    return connection.scalar(sqlalchemy.select(sqlalchemy.func.max(table.c.version))) or 0
