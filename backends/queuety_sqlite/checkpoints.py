"""Checkpoints that cannot trigger SQLite's WAL-reset bug.

Before 3.51.3, a checkpoint that starts just as another connection's commit rewinds the log can
make a later checkpoint skip that commit. So on those versions our connections make no automatic
checkpoints, and ours are made while we hold the write lock, when nobody can commit.
"""

import os
import sqlite3
from contextlib import closing

from queuety_sqlite.location import Location

# Under SQLite's own 1,000 pages, so that the application's connections seldom have to checkpoint.
_FULL_AT = 3_500_000
_BACKPORTS = {(3, 44): 6, (3, 50): 7}


def has_wal_reset_bug(version: tuple[int, int, int] = sqlite3.sqlite_version_info) -> bool:
    return version < (3, 51, 3) and version[2] < _BACKPORTS.get(version[:2], version[2] + 1)


class Checkpoints:
    def __init__(self, location: Location) -> None:
        self._uri = location.uri
        self._log = f"{os.path.realpath(str(location.path))}-wal"

    def take_over(self, database: sqlite3.Connection) -> None:
        database.execute("pragma wal_autocheckpoint = 0")
        # The file is cut to this size whenever it is rewound, so a longer one is full.
        database.execute(f"pragma journal_size_limit = {_FULL_AT}")

    def make_if_due(self, writer: sqlite3.Connection) -> None:
        """Call it between transactions."""
        if os.access(self._log, os.F_OK) and os.path.getsize(self._log) > _FULL_AT:
            writer.execute("begin immediate")
            # A connection cannot checkpoint inside a transaction of its own.
            with closing(sqlite3.connect(self._uri, uri=True, timeout=0)) as other:
                sync_fully(other)
                other.execute("pragma wal_checkpoint(passive)").fetchall()
            writer.rollback()


def sync_fully(database: sqlite3.Connection) -> None:
    database.execute("pragma synchronous = full")
    database.execute("pragma fullfsync = on")  # on macOS, a plain fsync stops at the drive's cache
