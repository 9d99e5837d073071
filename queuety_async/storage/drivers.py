"""From what an application passes to `using()`, to its driver's connection."""

import inspect
from collections.abc import Awaitable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from queuety_async.errors import InvalidJob

NO_QUEUE = "this connection's database has no queue, or an outdated one: check it, or migrate it"

_is_blocking: dict[type, bool] = {}


def is_blocking(connection: object) -> bool:
    """Return whether it belongs to sync code. Only asyncpg's connections have no `commit`."""
    if (answer := _is_blocking.get(kind := type(connection))) is None:
        commit = getattr(connection, "commit", None)
        answer = _is_blocking[kind] = callable(commit) and not inspect.iscoroutinefunction(commit)
    return answer


async def async_driver(connection: Any) -> tuple[Any, Any]:
    """The driver's connection, and SQLAlchemy's `AsyncConnection` if it came wrapped in one."""
    if hasattr(connection, "sync_session") or hasattr(connection, "session_factory"):
        connection = await connection.connection()
    if hasattr(connection, "get_raw_connection"):
        if not connection.in_transaction():
            await connection.begin()  # or its commit() would think that there is nothing to do
        return (await connection.get_raw_connection()).driver_connection, connection
    return connection, None


def blocking_driver(connection: Any) -> tuple[Any, AbstractContextManager[object]]:
    """The driver's connection, and what its owner puts round each use of it."""
    if is_djangos(connection):
        connection.close_if_health_check_failed()
        connection.ensure_connection()
        connection.validate_no_broken_transaction()
        return connection.connection, connection.wrap_database_errors
    if (wrapper := sqlalchemy_connection(connection)) is not None:
        return wrapper.connection.driver_connection, nullcontext()
    return connection, nullcontext()


def is_djangos(connection: object) -> bool:
    return hasattr(connection, "ensure_connection")


def sqlalchemy_connection(connection: Any) -> Any:
    """Return the `Connection` of a sync session or connection, in a transaction. Else None."""
    if hasattr(connection, "get_bind"):
        connection = connection.connection()
    if not hasattr(connection, "exec_driver_sql"):
        return None
    if not connection.in_transaction():
        connection.begin()
    return connection


def wrong_driver(database: str, drivers: str, driver: object) -> InvalidJob:
    return InvalidJob(
        f"the queue is in {database}, so it needs a connection of {drivers}, or one of "
        f"SQLAlchemy's or Django's over that; this is {type(driver).__module__}."
        f"{type(driver).__name__}"
    )


def finish[T](work: Awaitable[T]) -> T:
    """Run a coroutine that never waits, as a procedure on a sync connection is."""
    steps = work.__await__()
    try:
        while next(steps) is None:  # `sleep(0)` only gives other tasks a turn
            pass
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("a procedure may await only its transaction")
