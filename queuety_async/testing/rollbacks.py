"""Noticing that an application's transaction has rolled back, under `app.testing()`."""

from collections.abc import Callable
from typing import Any

from queuety_async.storage.drivers import is_djangos, sqlalchemy_connection

type Check = Callable[[], bool]


def rollback_check(connection: Any) -> Check | None:
    """Return a test of whether what is written now has been rolled back.

    A bare driver's connection cannot tell, and gets None.
    """
    if is_djangos(connection):
        return _djangos(connection)
    wrapper = sqlalchemy_connection(connection)
    return None if wrapper is None else _sqlalchemys(wrapper)


def _djangos(connection: Any) -> Check | None:
    """Django forgets a commit's callbacks when it rolls back, to a savepoint too."""
    if not connection.in_atomic_block:
        return None
    committed: list[bool] = []

    def callback() -> None:
        committed.append(True)

    connection.on_commit(callback)
    own = connection.wrap_database_errors.wrapper  # a proxy would stand for the reader's thread's
    return lambda: not committed and all(entry[1] is not callback for entry in own.run_on_commit)


def _sqlalchemys(connection: Any) -> Check:
    from sqlalchemy import event

    depth, savepoint = 0, connection.get_nested_transaction()
    while savepoint is not None:
        depth, savepoint = depth + 1, savepoint._previous_nested
    level, fates = depth, list[bool]()

    def change(step: int, rolls_back: bool) -> Callable[..., None]:
        def listener(*arguments: object) -> None:
            nonlocal depth, level
            level = level + step if step else -1
            if level < depth and (rolls_back or level < 0):
                fates.append(rolls_back)
            depth = min(depth, level)

        return listener

    for name, step in {
        "savepoint": 1,
        "release_savepoint": -1,
        "rollback_savepoint": -1,
        "commit": 0,
        "rollback": 0,
    }.items():
        event.listen(connection, name, change(step, name.startswith("rollback")))
    return lambda: fates[:1] == [True]
