"""Where a SQLite URL points."""

import secrets
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from queuety_async.errors import ConfigurationError


@dataclass(frozen=True)
class Location:
    path: Path | None  # None for a database in memory
    uri: str

    def __str__(self) -> str:
        return str(self.path or ":memory:")


def parse_location(url: str) -> Location:
    host, slash, path = url.partition("://")[2].partition("/")
    if host or not slash or not path or "?" in path or "\0" in unquote(path):
        raise ConfigurationError(
            "a SQLite database_url is sqlite:///relative.db, sqlite:////absolute.db or "
            "sqlite:///:memory:, with no host and no options"
        )
    if path == ":memory:":
        # Unlike `:memory:`, the memdb file system lets several connections share one database.
        return Location(None, f"file:/{secrets.token_hex(8)}?vfs=memdb")
    file = Path(unquote(path)).expanduser().absolute()
    return Location(file, file.as_uri())
