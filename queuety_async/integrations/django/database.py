"""The URL of Django's default database."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from queuety_async.errors import ConfigurationError

# These are Django's or psycopg's own. All other options are libpq's.
_NOT_LIBPQS = {
    *("assume_role", "isolation_level", "pool", "server_side_binding"),
    *("autocommit", "context", "cursor_factory", "prepare_threshold", "row_factory"),
}


def url_of(vendor: str, database: Mapping[str, Any]) -> str:
    if vendor == "sqlite":
        name = str(database["NAME"])
        if "mode=memory" in name:
            raise ConfigurationError("the queue needs SQLite in a file, where workers can reach it")
        path = (
            name.removeprefix("file:").partition("?")[0]
            if name.startswith("file:")
            else quote(name)
        )
        return f"sqlite:///{path}"
    if vendor != "postgresql":
        raise ConfigurationError(f"the queue needs PostgreSQL or SQLite, not {vendor}")
    options = {key: value for key, value in database["OPTIONS"].items() if key not in _NOT_LIBPQS}
    if role := database["OPTIONS"].get("assume_role"):
        options["options"] = f"{options.get('options', '')} -c role={role}".strip()
    options |= {key.lower(): database[key] for key in ("HOST", "PORT") if database[key]}
    user, password, name = (
        quote(database[key] or "", safe="") for key in ("USER", "PASSWORD", "NAME")
    )
    login = f"{user}{':' if password else ''}{password}{'@' if user or password else ''}"
    return f"postgresql://{login}/{name}?{urlencode(options, quote_via=quote)}"
