"""Finding a backend by its URL's scheme, and opening it on a schema that it can use."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points

from queuety_async.errors import ConfigurationError, SchemaError
from queuety_async.settings import Settings
from queuety_async.storage.protocol import Storage

ENTRY_POINTS = "queuety_async.backends"


@cache
def _installed() -> EntryPoints:
    return entry_points(group=ENTRY_POINTS)


def storage_for(settings: Settings) -> Storage:
    if settings.database_url is None:
        raise ConfigurationError(
            "no database is set: pass a URL, as in Queuety('sqlite:///jobs.db'), "
            "or set QUEUETY_DATABASE_URL"
        )
    # SQLAlchemy names a driver after the plus; each backend has only one.
    scheme = settings.database_url.partition("://")[0].partition("+")[0].lower()
    backends = _installed()
    if scheme not in backends.names:
        known = ", ".join(sorted(backends.names))
        raise ConfigurationError(f"database_url has the unknown scheme {scheme!r}; use {known}")
    storage: Storage = backends[scheme].load()(settings)
    return storage


async def ensure_schema(storage: Storage, *, migrate: bool) -> int:
    """Refuse a schema that this code cannot use. Return the number of migrations applied."""
    found, needed = await storage.schema_version(), len(storage.migrations())
    if found > needed and await storage.oldest_supported() > needed:
        raise SchemaError(
            f"the database has schema version {found}, but this queuety-async knows only "
            f"version {needed}: upgrade the package"
        )
    if found >= needed:
        return 0
    if not migrate:
        state = f"schema version {found}, not {needed}" if found else "no queue in it"
        raise SchemaError(f"the database has {state}: check the URL or run `queuety-async migrate`")
    return await storage.migrate()
