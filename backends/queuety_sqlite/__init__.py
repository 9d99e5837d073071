"""The SQLite backend, on aiosqlite."""

from queuety_sqlite.storage import SqliteStorage

__all__ = ["SqliteStorage"]
