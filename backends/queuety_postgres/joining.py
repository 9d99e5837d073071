"""Running a procedure on an application's connection, whichever its driver."""

from contextlib import nullcontext
from typing import Any

import asyncpg

from queuety_async.errors import InvalidJob
from queuety_async.storage.drivers import (
    NO_QUEUE,
    async_driver,
    blocking_driver,
    finish,
    wrong_driver,
)
from queuety_async.storage.protocol import Access, Procedure
from queuety_postgres.commits import CommitWatcher
from queuety_postgres.pool import MISSING_SCHEMA
from queuety_postgres.session import Session
from queuety_postgres.transaction import PostgresTransaction

_DRIVERS = "asyncpg's or psycopg 3's"


async def join[T](
    connection: Any, procedure: Procedure[T], schema: str, commits: CommitWatcher
) -> T:
    driver, wrapper = await async_driver(connection)
    if _is_psycopgs(driver, "AsyncConnection"):
        from queuety_postgres.psycopg_sessions import AsyncSession, commits_each_statement

        async with driver.transaction() if commits_each_statement(driver) else nullcontext():
            return await _run(AsyncSession(driver, schema), procedure, commits)
    if not isinstance(driver, asyncpg.Connection):
        raise wrong_driver("Postgres", _DRIVERS, driver)
    if wrapper is not None and not driver.is_in_transaction():
        await wrapper.exec_driver_sql("select 1")  # SQLAlchemy begins at its first statement
    async with nullcontext() if driver.is_in_transaction() else driver.transaction():
        try:
            return await _run(Session(driver, schema), procedure, commits)
        except MISSING_SCHEMA:
            raise InvalidJob(NO_QUEUE) from None


def join_blocking[T](
    connection: Any,
    procedure: Procedure[T],
    access: Access,
    schema: str,
    commits: CommitWatcher | None,
) -> T:
    driver, owners_care = blocking_driver(connection)
    if not _is_psycopgs(driver, "Connection"):
        raise wrong_driver("Postgres", _DRIVERS, driver)
    from queuety_postgres.psycopg_sessions import BlockingSession, commits_each_statement

    needs_one = access is Access.WRITES and commits_each_statement(driver)
    with owners_care, driver.transaction() if needs_one else nullcontext():
        return finish(_run(BlockingSession(driver, schema), procedure, commits))


async def _run[T](session: Session, procedure: Procedure[T], commits: CommitWatcher | None) -> T:
    """With no open app to watch for the commit, the transaction has to wake the workers itself."""
    transaction = PostgresTransaction(session, is_callers=True)
    transaction.wakes_workers = commits is None
    result = await procedure(transaction)
    await session.flush()
    if commits is not None and transaction.transaction_id is not None:
        commits.watch(transaction.transaction_id, transaction.topics)
    return result


def _is_psycopgs(driver: object, name: str) -> bool:
    return any(
        (kind.__module__, kind.__name__) == ("psycopg", name) for kind in type(driver).__mro__
    )
